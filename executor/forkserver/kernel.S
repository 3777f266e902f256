// This is the one `syscall` instruction that the rewind filter lets through; see kernel.h.
        .text
        .globl  kernel_call, kernel_call_return
        .hidden kernel_call, kernel_call_return
        .type   kernel_call, @function
kernel_call:
        .cfi_startproc
        mov     %rdi, %rax
        mov     %rsi, %rdi
        mov     %rdx, %rsi
        mov     %rcx, %rdx
        mov     %r8, %r10
        mov     %r9, %r8
        mov     8(%rsp), %r9
        syscall
kernel_call_return:
        ret
        .cfi_endproc
        .size   kernel_call, . - kernel_call

        .section .note.GNU-stack, "", @progbits
