#include "nodes/stack_trace.h"

#include "base/files.h"

#include <backtrace.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <unistd.h>
#include <unwind.h>

#define OWN_PROGRAM "/proc/self/exe"

enum { MAX_FRAMES = 256 };

typedef struct frame {
    uintptr_t pc; /* within the instruction that faulted or called */
    Dl_info place;
} frame;

/* Static, since libbacktrace's request for a file carries no context of ours. */
static struct {
    frame frames[MAX_FRAMES];
    size_t first, count;
    bool in_signal_handler, describing;
    uintptr_t return_address;
} trace;

typedef struct writer {
    char *end;
    size_t room; /* 0 once it is full */
    struct backtrace_state *symbols;
    bool named;
} writer;

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *unused)
{
    (void)unused;
    int interrupted = 0;
    uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);
    bool is_first = trace.in_signal_handler ? interrupted : pc == trace.return_address;
    if (pc && (trace.count > 0 || is_first))
        trace.frames[trace.count++].pc = interrupted ? pc : pc - 1;
    return trace.count < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void stack_trace_capture(bool in_signal_handler, const void *return_address)
{
    trace.in_signal_handler = in_signal_handler;
    trace.return_address = (uintptr_t)return_address;
    _Unwind_Backtrace(add_frame, NULL);
}

static const char *module_of(const frame *self)
{
    return self->place.dli_fname ? self->place.dli_fname : "";
}

static bool is_in_plugin(const frame *self)
{
    return strncmp(module_of(self), "/proc/", 6) == 0 && strstr(module_of(self), "/fd/");
}

static bool is_in_libc(const frame *self)
{
    return strcmp(path_name(module_of(self)), LIBC_SO) == 0;
}

static bool is_shown(const char *module)
{
    for (size_t i = trace.first; i < trace.count; i++)
        if (strcmp(module_of(&trace.frames[i]), module) == 0)
            return true;
    return strcmp(module, OWN_PROGRAM) == 0;
}

/*
 * These two replace the file access of the static libbacktrace, which has no other way to narrow
 * its work. It would index every library in the process and inflate their separate debug files,
 * which for libc alone takes a hundred times longer than the rest of a crash.
 */
int backtrace_open(const char *path, backtrace_error_callback on_error, void *user, int *missing);
int backtrace_close(int fd, backtrace_error_callback on_error, void *user);

int backtrace_open(const char *path, backtrace_error_callback on_error, void *user, int *missing)
{
    (void)on_error, (void)user;
    int fd = !trace.describing || is_shown(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (missing)
        *missing = fd < 0;
    return fd;
}

int backtrace_close(int fd, backtrace_error_callback on_error, void *user)
{
    (void)on_error, (void)user;
    return close(fd) == 0;
}

__attribute__((format(printf, 2, 3))) static void add_line(writer *self, const char *format, ...)
{
    static const char more[] = "...\n";
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    size_t len = strlen(line);
    line[len++] = '\n';
    if (len + sizeof more <= self->room) {
        self->end[len] = '\0';
        memcpy(self->end, line, len);
        self->end += len;
        self->room -= len;
    } else if (self->room >= sizeof more) {
        memcpy(self->end, more, sizeof more);
        self->room = 0;
    }
}

static void ignore_error(void *user, const char *message, int cause)
{
    (void)user, (void)message, (void)cause;
}

static int on_source_line(void *user, uintptr_t pc, const char *file, int line,
                          const char *function)
{
    (void)pc;
    writer *self = user;
    if (function && file) {
        add_line(self, "%s (%s:%d)", function, file, line);
        self->named = true;
    }
    return 0;
}

static void on_symbol(void *user, uintptr_t pc, const char *name, uintptr_t start, uintptr_t size)
{
    (void)pc, (void)start, (void)size;
    frame *shown = user;
    if (!shown->place.dli_sname)
        shown->place.dli_sname = name;
}

static void describe_frame(writer *self, frame *shown)
{
    self->named = false;
    backtrace_pcinfo(self->symbols, shown->pc, on_source_line, ignore_error, self);
    if (self->named)
        return;
    backtrace_syminfo(self->symbols, shown->pc, on_symbol, ignore_error, shown);
    const char *name = shown->place.dli_sname;
    add_line(self, "%s (%s+0x%zx)", name ? name : "?",
             is_in_plugin(shown) ? "plugin" : path_name(module_of(shown)),
             (size_t)(shown->pc - (uintptr_t)shown->place.dli_fbase));
}

static void choose_frames(void)
{
    size_t plugin_end = 0;
    for (size_t i = 0; i < trace.count; i++) {
        frame *each = &trace.frames[i];
        if (i > 0 && each->pc == each[-1].pc)
            each->place = each[-1].place;
        else /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            dladdr((const void *)each->pc, &each->place);
        if (is_in_plugin(each))
            plugin_end = i + 1;
    }
    if (plugin_end)
        trace.count = plugin_end;
    while (trace.first + 1 < trace.count && is_in_libc(&trace.frames[trace.first]) &&
           is_in_libc(&trace.frames[trace.first + 1]))
        trace.first++;
}

void stack_trace_describe(char *text, size_t size)
{
    *text = '\0';
    choose_frames();
    trace.describing = true;
    writer out = {text, size, backtrace_create_state(OWN_PROGRAM, 0, ignore_error, NULL), false};
    for (size_t i = trace.first, next; out.symbols && out.room && i < trace.count; i = next) {
        for (next = i + 1; next < trace.count && trace.frames[next].pc == trace.frames[i].pc;)
            next++;
        describe_frame(&out, &trace.frames[i]);
        if (next - i > 1)
            add_line(&out, "... the same call %s%zu more times", next == MAX_FRAMES ? "over " : "",
                     next - i - 1);
    }
}
