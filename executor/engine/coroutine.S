// This is the bottom frame of a coroutine; see coroutine.h.
        .text
        .globl  coroutine_begin
        .hidden coroutine_begin
        .type   coroutine_begin, @function
coroutine_begin:
        .cfi_startproc
        .cfi_undefined %rip             // unwinders stop here
        pop     %rax
        pop     %rdi
        xor     %ebp, %ebp
        call    *%rax
        ud2
        .cfi_endproc
        .size   coroutine_begin, . - coroutine_begin

        .section .note.GNU-stack, "", @progbits
