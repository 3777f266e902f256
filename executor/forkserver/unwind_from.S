// This file unwinds the stack of interrupted code.
//
// void unwind_from(const greg_t *registers, _Unwind_Trace_Fn visit, void *argument)
//
// It calls _Unwind_Backtrace from a frame that poses as a signal's. Its unwind rules say that its
// caller's registers are the given ones, so the walk starts at the code that they describe.

// A DWARF expression of three bytes, for the address of registers[index]: DW_OP_breg3 and an offset.
#define SLOT(index) 0x73, ((index) * 8 & 0x7f) | 0x80, (index) * 8 >> 7
#define SAVED(dwarf_number, index) .cfi_escape 0x10, dwarf_number, 3, SLOT(index)

        .text
        .globl  unwind_from
        .hidden unwind_from
        .type   unwind_from, @function
unwind_from:
        .cfi_startproc
        .cfi_signal_frame
        push    %rbx
        mov     %rdi, %rbx
        .cfi_escape 0x0f, 4, SLOT(15), 0x06 // the frame's address is the value of RSP
        SAVED(0, 13)  // RAX
        SAVED(1, 12)  // RDX
        SAVED(2, 14)  // RCX
        SAVED(3, 11)  // RBX
        SAVED(4, 9)   // RSI
        SAVED(5, 8)   // RDI
        SAVED(6, 10)  // RBP
        SAVED(8, 0)   // R8 to R15
        SAVED(9, 1)
        SAVED(10, 2)
        SAVED(11, 3)
        SAVED(12, 4)
        SAVED(13, 5)
        SAVED(14, 6)
        SAVED(15, 7)
        SAVED(16, 16) // RIP
        mov     %rsi, %rdi
        mov     %rdx, %rsi
        call    _Unwind_Backtrace@PLT
        pop     %rbx
        ret
        .cfi_endproc
        .size   unwind_from, . - unwind_from

        .section .note.GNU-stack, "", @progbits
