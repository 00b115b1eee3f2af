/* Messages as bytes. How a batch is written depends on whether both ends share memory. */
#ifndef P3L_TRANSPORT_CODEC_H
#define P3L_TRANSPORT_CODEC_H

#include "base/wire.h"
#include "scheduler/message.h"

typedef struct batch_codec {
    /* Neither is called for "no batch". `read` fails by failing the reader. */
    void (*write)(struct batch_codec *self, writer *out, const batch *items);
    void (*read)(struct batch_codec *self, reader *in, batch *items);
} batch_codec;

/* Writes offsets. With an arena, reads only those of its live blocks. */
typedef struct local_codec {
    batch_codec codec;
    arena *arena;
} local_codec;

local_codec local_codec_for(arena *owner);

/* A batch's type, count and place in its stream: all but where its items are. */
void batch_write_header(writer *out, const batch *items);
void batch_read_header(reader *in, batch *items);

void message_encode(const message *self, batch_codec *batches, writer *out);
/* The message then owns all that it points to. On failure there is nothing to free. */
bool message_decode(message *self, batch_codec *batches, const void *data, size_t len);
void message_free(message *decoded);

#endif
