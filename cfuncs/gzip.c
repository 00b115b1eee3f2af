/* Compresses each block as a gzip member. Members one after another are a gzip file. */
/* pkg-config: zlib */
#include <p3l/kernel.h>

#include <limits.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_FRAMING = 16, DEFAULT_MEMORY_LEVEL = 8, MAX_BLOCK = INT_MAX };

typedef struct {
    int32_t level;
} gzip_options;
P3L_RECORD(gzip_options, level);

static int open_stream(p3l_ctx *ctx)
{
    int32_t level = ((const gzip_options *)ctx->params)->level;
    if (level < Z_NO_COMPRESSION || level > Z_BEST_COMPRESSION)
        return p3l_fail(ctx, "level must be from 0 to 9, not %d", level);
    z_stream *stream = calloc(1, sizeof *stream);
    if (!stream || deflateInit2(stream, level, Z_DEFLATED, MAX_WBITS + GZIP_FRAMING,
                                DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
        free(stream);
        return p3l_fail(ctx, "out of memory");
    }
    ctx->state = stream;
    return P3L_OK;
}

static void close_stream(p3l_ctx *ctx)
{
    deflateEnd(ctx->state);
    free(ctx->state);
}

static int gzip_block(p3l_ctx *ctx, const p3l_bytes *block, p3l_bytes *member)
{
    if (block->len > MAX_BLOCK)
        return p3l_fail(ctx, "a block may have %d bytes, not %zu", MAX_BLOCK, block->len);
    z_stream *stream = ctx->state;
    deflateReset(stream);
    uLong room = deflateBound(stream, block->len);
    member->data = p3l_alloc(ctx, room);
    if (!member->data)
        return P3L_ERROR;
    stream->next_in = (const Bytef *)block->data;
    stream->avail_in = (uInt)block->len;
    stream->next_out = (Bytef *)member->data;
    stream->avail_out = (uInt)room;
    int status = deflate(stream, Z_FINISH);
    if (status != Z_STREAM_END)
        return p3l_fail(ctx, "zlib: %s", zError(status));
    member->len = stream->total_out;
    return P3L_OK;
}
P3L_KERNEL(gzip_block, bytes, bytes);
P3L_PARAMS(gzip_block, gzip_options, .level = 6);
P3L_SETUP(gzip_block, open_stream, close_stream);
