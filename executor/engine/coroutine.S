// See coroutine.h. A place is a stack pointer, with the callee-saved registers and a return
// address above it (System V x86-64).
        .text

        .globl  coroutine_switch
        .hidden coroutine_switch
        .type   coroutine_switch, @function
coroutine_switch:
        push    %rbp
        push    %rbx
        push    %r12
        push    %r13
        push    %r14
        push    %r15
        mov     %rsp, (%rdi)
        mov     %rsi, %rsp
        pop     %r15
        pop     %r14
        pop     %r13
        pop     %r12
        pop     %rbx
        pop     %rbp
        ret
        .size   coroutine_switch, . - coroutine_switch

        .globl  coroutine_prepare
        .hidden coroutine_prepare
        .type   coroutine_prepare, @function
coroutine_prepare:
        and     $-16, %rdi
        lea     -56(%rdi), %rax
        lea     begin(%rip), %rcx
        mov     %rcx, 48(%rax)          // the return address
        movq    $0, 40(%rax)            // %rbp
        mov     %rsi, 32(%rax)          // %rbx
        mov     %rdx, 24(%rax)          // %r12
        ret
        .size   coroutine_prepare, . - coroutine_prepare

        .type   begin, @function
begin:
        .cfi_startproc
        .cfi_undefined %rip             // unwinders stop here
        mov     %r12, %rdi
        call    *%rbx
        ud2
        .cfi_endproc
        .size   begin, . - begin

        .section .note.GNU-stack, "", @progbits
