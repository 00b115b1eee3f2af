/*
 * The process is in an unknown state here, so each step of the report may fault, which skips to the
 * next step, or hang, which an alarm ends. Either way the process ends as it was about to.
 */
#include "nodes/crash.h"

#include "nodes/stack_trace.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { REPORT_SECONDS = 2, HANDLER_STACK_BYTES = 1 << 20, GUARD_REACH = 1 << 16 };

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};

static struct {
    crash_note *note;
    pid_t process, thread;
    uintptr_t stack_low, stack_high;
} watched;

static struct {
    pid_t reporter;
    int signal, status; /* how the process is to end */
    const void *return_address;
    volatile sig_atomic_t in_step;
    sigjmp_buf step_failed;
} ending;

static void unblock(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static _Noreturn void die_of(int fatal)
{
    signal(fatal, SIG_DFL);
    unblock(fatal);
    raise(fatal);
    _exit(128 + fatal);
}

static _Noreturn void end_now(int unused)
{
    (void)unused;
    if (ending.signal)
        die_of(ending.signal);
    _exit(ending.status);
}

static void capture_stack(void)
{
    stack_trace_capture(ending.signal != 0, ending.return_address);
}

static void describe_stack(void)
{
    stack_trace_describe(watched.note->backtrace, sizeof watched.note->backtrace);
}

/* Without the lock, which a thread that will never run again may hold. */
static void flush_output(void)
{
    fflush_unlocked(stdout);
    fflush_unlocked(stderr);
}

static void attempt(void (*step)(void))
{
    if (sigsetjmp(ending.step_failed, 1) == 0) {
        ending.in_step = true;
        step();
    }
    ending.in_step = false;
}

/* Returns only to the first thread that fails, and only once. */
static void become_reporter(void)
{
    pid_t earlier = __sync_val_compare_and_swap(&ending.reporter, 0, gettid());
    if (earlier == 0)
        return;
    while (earlier != gettid())
        pause();
    if (ending.in_step)
        siglongjmp(ending.step_failed, 1);
    end_now(0);
}

static void report(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGALRM, end_now);
    unblock(SIGALRM);
    alarm(REPORT_SECONDS);
    attempt(capture_stack);
    attempt(describe_stack);
    attempt(flush_output);
}

static uintptr_t stack_pointer(const ucontext_t *context)
{
#if defined(__x86_64__)
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
#elif defined(__aarch64__)
    return context->uc_mcontext.sp;
#else
    (void)context;
    return watched.stack_low;
#endif
}

/* A large frame can take the stack pointer far past the guard page. */
static bool is_stack_overflow(const siginfo_t *info, const ucontext_t *context)
{
    uintptr_t address = (uintptr_t)info->si_addr;
    uintptr_t lowest = min_u64(stack_pointer(context), watched.stack_low);
    return info->si_signo == SIGSEGV && info->si_code > 0 && gettid() == watched.thread &&
           address + GUARD_REACH >= lowest && address < watched.stack_high;
}

/* A call through a bad pointer leaves no frame to unwind; its caller has one. */
static void return_from_wild_call(const siginfo_t *info, ucontext_t *context)
{
    if (info->si_signo != SIGSEGV || info->si_code <= 0)
        return;
#if defined(__x86_64__)
    greg_t *registers = context->uc_mcontext.gregs;
    uintptr_t top = stack_pointer(context);
    if (registers[REG_RIP] == (greg_t)info->si_addr && top >= watched.stack_low &&
        top < watched.stack_high) {
        registers[REG_RIP] = *(const greg_t *)top - 1; /* NOLINT(performance-no-int-to-ptr) */
        registers[REG_RSP] += (greg_t)sizeof(greg_t);
    }
#elif defined(__aarch64__)
    if (context->uc_mcontext.pc == (uintptr_t)info->si_addr)
        context->uc_mcontext.pc = context->uc_mcontext.regs[30] - 4;
#else
    (void)context;
#endif
}

static void on_fatal_signal(int fatal, siginfo_t *info, void *context)
{
    if (getpid() == watched.process) {
        become_reporter();
        ending.signal = fatal;
        watched.note->stack_overflow = is_stack_overflow(info, context);
        return_from_wild_call(info, context);
        report();
    }
    die_of(fatal);
}

/* The alarm stays armed for the rest of exit(). */
static void on_kernel_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != watched.process)
        return;
    become_reporter();
    ending.status = status;
    ending.return_address = __builtin_return_address(0);
    report();
}

static void find_stack(void)
{
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    void *low = NULL;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    watched.stack_low = (uintptr_t)low;
    watched.stack_high = watched.stack_low + size;
}

void crash_watch(crash_note *note)
{
    watched.note = note;
    watched.process = getpid();
    watched.thread = gettid();
    find_stack();

    void *stack = mmap(NULL, HANDLER_STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack != MAP_FAILED)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = HANDLER_STACK_BYTES}, NULL);

    struct sigaction action = {.sa_sigaction = on_fatal_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        sigaction(fatal_signals[i], &action, NULL);
        unblock(fatal_signals[i]);
    }
    on_exit(on_kernel_exit, NULL);
}
