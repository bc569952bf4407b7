/* A thread is stopped once, given this code's address, and let go. The code starts a thread, and then puts
 * the first back as it was, all by itself. So nothing depends on the client living on, or on its speed.
 *
 * The client leaves this on the thread's stack, from the lowest address up:
 *
 *     the request, and the text of bootstrap/arrival.py     rbx and rsp point here
 *     the registers to go on with, rflags and rip last      rbp points here
 *     the 128 bytes that the ABI reserves below the stack pointer
 *
 * The request is copied to the mailbox: new memory through which the client and the new thread then talk. */
#include "platform/attach_stub.h"

/* clang-format off */
#define REQUEST_FIELDS(FIELD)                                                                                  \
    /* bootstrap/arrival.py knows the places of these four. */                                                 \
    FIELD(magic) FIELD(state) FIELD(parcel) FIELD(owes_reply)                                                  \
    FIELD(error) FIELD(owner) FIELD(mailbox) FIELD(mailbox_size) FIELD(request_size)                           \
    /* What to do. */                                                                                          \
    FIELD(starts_thread) FIELD(adds_pending_call) FIELD(holds_until)                                           \
    /* How to go on with what the thread was doing. */                                                         \
    FIELD(vector_state) FIELD(signal_mask) FIELD(all_signals) FIELD(is_restarting) FIELD(restarting_flag)      \
    FIELD(unfinished_call)                                                                                     \
    /* For the code's own use. */                                                                              \
    FIELD(has_thread) FIELD(thread) FIELD(globals_format) FIELD(globals_key)                                   \
    /* The addresses of functions. */                                                                          \
    FIELD(__errno_location) FIELD(pthread_create) FIELD(pthread_detach) FIELD(pthread_self)                    \
    FIELD(Py_IsInitialized) FIELD(Py_AddPendingCall) FIELD(PyEval_SaveThread) FIELD(PyEval_RestoreThread)      \
    FIELD(PyGILState_Ensure) FIELD(PyGILState_Release) FIELD(PyMemoryView_FromMemory) FIELD(Py_BuildValue)     \
    FIELD(PyRun_StringFlags) FIELD(Py_DecRef) FIELD(PyErr_Clear)

#define NAME(field) #field " "
#define OFFSET(field) ".set .L" #field ", .Ltext; .set .Ltext, .Ltext + 8\n"

const char attach_request_fields[] = REQUEST_FIELDS(NAME);

__asm__(
".pushsection .rodata\n"
".globl attach_stub, attach_stub_end; .hidden attach_stub, attach_stub_end\n"
"attach_stub:\n"
#ifdef __x86_64__
".set .Ltext, 0\n" REQUEST_FIELDS(OFFSET)
".set .LCOPIED, 1; .set .LGUARDED, 2; .set .LENDED, 4\n" /* states, as in arrival.py */
".set .LNOT_RUNNING, -1\n"
".set .Lsaved_rax, 14 * 8; .set .Lsaved_rip, 16 * 8\n"
".set .Lsaved_rdi, 8 * 8; .set .Lsaved_rsi, 9 * 8; .set .Lsaved_rdx, 12 * 8; .set .Lsaved_r10, 5 * 8\n"

/* Save what a call may change: the vector registers, and errno. */
"    cld\n"
"    sub $4096, %rsp\n"
"    lea 512(%rsp), %rdi; xor %eax, %eax; mov $8, %ecx; rep stosq\n" /* xrstor checks this header */
"    fxsave64 (%rsp)\n"
"    mov .Lvector_state(%rbx), %eax; xor %edx, %edx\n"
"    test %eax, %eax; jz 1f\n"
"    xsave64 (%rsp)\n"
"1:  call *.L__errno_location(%rbx)\n"
"    mov %rax, %r12; mov (%rax), %r13d\n"

/* mmap(mailbox, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) */
"    mov .Lmailbox(%rbx), %rdi; mov .Lmailbox_size(%rbx), %esi; mov $3, %edx; mov $0x100022, %r10d\n"
"    or $-1, %r8; xor %r9d, %r9d; mov $9, %eax; syscall\n"
"    cmp %rax, %rdi; jne .Lgo_back\n"
"    mov %rbx, %rsi; mov .Lrequest_size(%rbx), %ecx; rep movsb\n"
"    mov %rax, %rbx\n"
"    incb .Lstate(%rbx)\n"

"    call *.LPy_IsInitialized(%rbx)\n"
"    test %eax, %eax; jnz 1f\n"
"    dec %eax; call .Lend_with_error\n" /* NOT_RUNNING */
"    jmp .Lgo_back\n"
"1:  cmpb $0, .Ladds_pending_call(%rbx); je 1f\n"
"    lea .Lpending_call(%rip), %rdi; mov %rbx, %rsi; call *.LPy_AddPendingCall(%rbx)\n"
"1:  cmpb $0, .Lstarts_thread(%rbx); je .Lgo_back\n"
"    call .Lstart_thread\n"
"    mov .Lholds_until(%rbx), %r9d; mov $5000, %r8d; call .Lwait\n"

".Lgo_back:\n"
"    mov %r13d, (%r12)\n"
"    fxrstor64 (%rsp)\n"
"    mov .Lvector_state(%rbx), %eax; xor %edx, %edx\n"
"    test %eax, %eax; jz 1f\n"
"    xrstor64 (%rsp)\n"

/* A signal that came meanwhile must interrupt the thread's system call, as it would have. The kernel does that
 * if the signal has a handler, unless that has SA_RESTART and the call is one that heeds it. */
"1:  mov %rsp, %rdi; mov $8, %esi; mov $127, %eax; syscall\n" /* rt_sigpending */
"    mov .Lsignal_mask(%rbx), %r12; not %r12; and (%rsp), %r12\n"
"2:  bsf %r12, %rdi; jz 3f\n"
"    btr %rdi, %r12; inc %edi\n"
"    xor %esi, %esi; mov %rsp, %rdx; mov $8, %r10d; mov $13, %eax; syscall\n" /* rt_sigaction */
"    cmpq $1, (%rsp); jbe 2b\n" /* SIG_DFL or SIG_IGN */
"    andq $0, .Lunfinished_call(%rbx)\n"
"    mov .Lrestarting_flag(%rbx), %eax; test %eax, 8(%rsp); jnz 2b\n"
"    cmpb $0, .Lis_restarting(%rbx); je 3f\n"
"    movq $-4, .Lsaved_rax(%rbp); addq $2, .Lsaved_rip(%rbp)\n" /* EINTR, and step over `syscall` */
"3:  lea .Lsignal_mask(%rbx), %rsi; xor %edx, %edx; call .Lset_signal_mask\n"

/* Stopping the thread may have cut short a write or the like. Transfer the rest, and add that to its result. */
"    mov .Lunfinished_call(%rbx), %eax; test %eax, %eax; jz 1f\n"
"    mov .Lsaved_rdi(%rbp), %rdi; mov .Lsaved_r10(%rbp), %r10; xor %r8d, %r8d; xor %r9d, %r9d\n"
"    mov .Lsaved_rsi(%rbp), %rsi; add .Lsaved_rax(%rbp), %rsi\n"
"    mov .Lsaved_rdx(%rbp), %rdx; sub .Lsaved_rax(%rbp), %rdx\n"
"    syscall\n"
"    test %rax, %rax; js 1f\n"
"    add %rax, .Lsaved_rax(%rbp)\n"

"1:  mov %rbp, %rsp\n"
"    pop %r15; pop %r14; pop %r13; pop %r12; pop %r11; pop %r10; pop %r9; pop %r8\n"
"    pop %rdi; pop %rsi; pop %rbp; pop %rbx; pop %rdx; pop %rcx; pop %rax\n"
"    popfq\n"
"    ret $128\n"

/* From here on, rbx is the mailbox. */

/* Sets the mask to the one at rsi, and stores the old one at rdx. */
".Lset_signal_mask:\n"
"    mov $2, %edi; mov $8, %r10d; mov $14, %eax; syscall\n"
"    ret\n"

/* Waits until the state is r9, for at most r8 milliseconds. Unlike nanosleep, poll leaves alone the kernel's
 * note of when the thread's own sleep is to end. */
".Lwait:\n"
"    cmp %r9, .Lstate(%rbx); jae 1f\n"
"    xor %edi, %edi; xor %esi, %esi; mov $1, %edx; mov $7, %eax; syscall\n"
"    dec %r8d; jnz .Lwait\n"
"1:  ret\n"

/* Starts the thread once. It inherits a mask that keeps the program's signals from it. */
".Lstart_thread:\n"
"    lock btsl $0, .Lhas_thread(%rbx); jc 1f\n"
"    push %rax\n"
"    lea .Lall_signals(%rbx), %rsi; mov %rsp, %rdx; call .Lset_signal_mask\n"
"    lea .Lthread(%rbx), %rdi; xor %esi, %esi; lea .Lrun_thread(%rip), %rdx; mov %rbx, %rcx\n"
"    call *.Lpthread_create(%rbx)\n"
"    mov %eax, %r8d\n"
"    mov %rsp, %rsi; xor %edx, %edx; call .Lset_signal_mask\n"
"    pop %rax\n"
"    mov %r8d, %eax; test %eax, %eax; jz 1f\n"
".Lend_with_error:\n"
"    mov %eax, .Lerror(%rbx); movb $.LENDED, .Lstate(%rbx)\n"
"1:  ret\n"

/* Python calls this in its main thread, between two instructions, where a thread can always be started. It
 * also lets that thread run before the program can fork. It runs no Python code, so it catches no exception
 * that a signal handler raises. */
".Lpending_call:\n"
"    push %rbx; push %rbx; push %rbx; mov %rdi, %rbx\n"
"    call .Lstart_thread\n"
"    call *.LPyEval_SaveThread(%rbx); mov %rax, (%rsp)\n"
"    mov $.LGUARDED, %r9d; mov $25, %r8d; call .Lwait\n"
"    mov (%rsp), %rdi; call *.LPyEval_RestoreThread(%rbx)\n"
"    pop %rbx; pop %rbx; pop %rbx; xor %eax, %eax\n"
"    ret\n"

/* The new thread runs the request's text, in globals of its own that have only the mailbox. */
".Lrun_thread:\n"
"    push %rbx; push %rbp; push %rax; mov %rdi, %rbx\n"
"    call *.Lpthread_self(%rbx); mov %rax, %rdi; call *.Lpthread_detach(%rbx)\n"
"    call *.LPy_IsInitialized(%rbx); dec %eax; js 2f\n" /* NOT_RUNNING */
"    call *.LPyGILState_Ensure(%rbx); mov %eax, (%rsp)\n"
"    mov %rbx, %rdi; mov .Lmailbox_size(%rbx), %esi; mov $0x200, %edx\n" /* PyBUF_WRITE */
"    call *.LPyMemoryView_FromMemory(%rbx)\n"
"    lea .Lglobals_format(%rbx), %rdi; lea .Lglobals_key(%rbx), %rsi; mov %rax, %rdx; xor %eax, %eax\n"
"    call *.LPy_BuildValue(%rbx); mov %rax, %rbp\n"
"    test %rax, %rax; jz 1f\n"
"    lea .Ltext(%rbx), %rdi; mov $257, %esi; mov %rax, %rdx; mov %rax, %rcx; xor %r8d, %r8d\n" /* Py_file_input */
"    call *.LPyRun_StringFlags(%rbx)\n"
"    mov %rax, %rdi; call *.LPy_DecRef(%rbx)\n"
"    mov %rbp, %rdi; call *.LPy_DecRef(%rbx)\n"
"1:  call *.LPyErr_Clear(%rbx)\n"
"    mov (%rsp), %edi; call *.LPyGILState_Release(%rbx)\n"
"    xor %eax, %eax\n"
"2:  call .Lend_with_error\n"
"    pop %rax; pop %rbp; pop %rbx\n"
"    ret\n"
#endif
"attach_stub_end:\n"
".popsection\n");
/* clang-format on */
