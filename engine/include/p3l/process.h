/*
 * Processes and channels: the layer beneath the skeletons.
 *
 * A port is one thread's way to them; it and its readers and writers are for that thread alone.
 * Nothing here waits for another port except p3l_port_wait, so one loop can serve many channels:
 *
 *     uint64_t since = p3l_port_events(port);
 *     ... try p3l_receive, p3l_send and p3l_pull, and if all say P3L_AGAIN ...
 *     p3l_port_wait(port, since, timeout, &error);
 */
#ifndef P3L_PROCESS_H
#define P3L_PROCESS_H

#include <p3l/provider.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define P3L_MAX_PROCESSES 1000 /* alive at once */

typedef struct p3l_port p3l_port;
typedef struct p3l_reader p3l_reader;
typedef struct p3l_writer p3l_writer;

/* Names a channel on every host. */
typedef struct p3l_address {
    uint64_t port, serial, capacity;
} p3l_address;

/* Ports */

/* For a thread of the host program. Close it before the engine is freed. */
p3l_port *p3l_port_open(p3l_engine *engine, p3l_error **error);
/* For the kernel that p3l_spawn has started. The caller frees the two ends. */
p3l_port *p3l_port_enter(p3l_ctx *ctx, p3l_reader **input, p3l_writer **output, p3l_error **error);
/* For any other kernel, which may only write. It closes when the run ends. */
p3l_port *p3l_port_of(p3l_ctx *ctx, p3l_error **error);
/* Ends its channels and processes. Its readers and writers are then closed, and still to be freed.
 */
void p3l_port_close(p3l_port *port);

/* Grows whenever something may have changed for the port's readers, writers or runs. */
uint64_t p3l_port_events(p3l_port *port);

typedef enum p3l_wake {
    P3L_WOKEN, /* look again: p3l_port_events has passed `since`, or some time has */
    P3L_TIMED_OUT,
    P3L_STILL_WAITING, /* for its turn: look for interrupts, do nothing else, and call again */
    P3L_BROKEN         /* with a "deadlock" error, or an "interrupt" in a kernel that must end */
} p3l_wake;

/* In sequential mode, this is where other processes run, even with a timeout of 0. */
p3l_wake p3l_port_wait(p3l_port *port, uint64_t since, double timeout, p3l_error **error);
/* Joins sequential mode, as starting a sequential process does, so that deadlocks are reported. */
void p3l_port_take_turns(p3l_port *port);
/* Adds edge-triggered descriptors to an epoll set, which then tells when p3l_port_events grows. */
bool p3l_port_watch(p3l_port *port, int epoll);

/* Channels */

/*
 * Each writer may have `capacity` items unread, or with 0 about 4 MiB. `name` is for the report of
 * a deadlock. The address is that of the writing end.
 */
p3l_reader *p3l_channel(p3l_port *port, uint64_t capacity, const char *name);
const p3l_address *p3l_reader_address(const p3l_reader *reader);

/* The item lasts until the next call. P3L_FAILED comes after all earlier items. */
p3l_status p3l_receive(p3l_reader *reader, const p3l_value **item);
/* After P3L_FAILED. The reader owns it. */
const p3l_error *p3l_reader_error(const p3l_reader *reader);
/* Whether p3l_receive would say anything but P3L_AGAIN. */
bool p3l_reader_is_ready(p3l_reader *reader);
/* Passes all that is unread, and how it ends, to another channel, with no more calls. That one must
 * have the same capacity. False if the reader has seen the end already. */
bool p3l_splice(p3l_reader *reader, const p3l_address *to);
/* Closes the channel, and ends the process that it is the output of. With `wait`, it returns after
 * that. Without, the reader counts as dropped, and that process's other channels fail. */
void p3l_reader_free(p3l_reader *reader, bool wait);

/* From now on, a process that fails fails the channel too. */
p3l_writer *p3l_writer_open(p3l_port *port, const p3l_address *address);
const p3l_address *p3l_writer_address(const p3l_writer *writer);
/* NULL once that has closed. */
p3l_port *p3l_writer_port(const p3l_writer *writer);
/* Copies the item in, with no lock and no system call while there is room. P3L_CLOSED if the
 * channel has ended, and P3L_FAILED, with an error, if the item cannot be sent. */
p3l_status p3l_send(p3l_writer *writer, const p3l_value *item, p3l_error **error);
/* Whether p3l_send would say anything but P3L_AGAIN, whatever the item. */
bool p3l_writer_is_ready(p3l_writer *writer);
/* Ends the channel for all its writers, after what they have sent. `failure` may be NULL. */
void p3l_writer_close(p3l_writer *writer, const p3l_error *failure);
void p3l_writer_free(p3l_writer *writer);

/* Processes */

/* Zero is the default of every field after `argument`. */
typedef struct p3l_process {
    p3l_skeleton *kernel; /* a seq of foreign code that calls p3l_port_enter */
    p3l_value argument;   /* its one item */
    unsigned on;          /* a processing element, from 1; by default the next in turn */
    bool sequential;      /* a thread of the driver, running only while the others wait */
    bool seeded;
    uint64_t seed;
    uint64_t input_capacity, output_capacity;
} p3l_process;

/* Starts a process, and returns the reader of its output, which ends as the kernel does. */
p3l_reader *p3l_spawn(p3l_port *port, const p3l_process *process, p3l_address *input,
                      p3l_error **error);
/* How many processing elements there are, and which one this is. The driver is the first. */
bool p3l_place(p3l_port *port, unsigned *node, unsigned *nodes, p3l_error **error);

/* Lets a process run skeletons on an engine of its own: its runs wake the port, and see the
 * driver's shared arrays. Free the engine before the port closes. */
void p3l_port_lodge(p3l_port *port, p3l_engine *engine);
/* As p3l_seq, with the driver's kernels. */
p3l_skeleton *p3l_port_seq(p3l_port *port, const char *kernel, const p3l_value *params,
                           p3l_error **error);
/* A skeleton with its plugins, as bytes for the caller to free(), and back. */
char *p3l_skeleton_pack(const p3l_skeleton *skeleton, size_t *len);
p3l_skeleton *p3l_skeleton_unpack(const char *bytes, size_t len, p3l_error **error);

/* Counters */

/* A number that the caller may add to while the port is open. Even a crash does not lose it. */
uint64_t *p3l_counter(p3l_port *port, const char *name, p3l_error **error);
/* Visits the counters that all ports have ever had. A name may come more than once. */
bool p3l_counters(p3l_port *port, void (*visit)(void *user, const char *name, uint64_t count),
                  void *user, p3l_error **error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
