/*
 * A PNG, compressed into memory as its rows arrive. The disk is touched only once the
 * picture is whole, so a run that fails or is killed leaves nothing behind.
 */
#ifndef CFUNCS_PNG_WRITER_H
#define CFUNCS_PNG_WRITER_H

#include <p3l/kernel.h>

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { PALETTE_SIZE = 256 };

typedef struct {
    png_structp png;
    png_infop info;
    FILE *memory;
    char *bytes;
    size_t len;
    char path[PATH_MAX];
    bool in_place; /* a pipe or a device, which a rename would replace */
} png_writer;

static inline int png_writer_refuse(p3l_ctx *ctx, const char *path)
{
    return p3l_fail(ctx, "cannot write %s: %s", path, strerror(errno));
}

/* Finds out before the work starts whether the file can be written. */
static inline int png_writer_aim(p3l_ctx *ctx, png_writer *self, p3l_bytes path)
{
    char name[PATH_MAX];
    if (path.len == 0 || path.len >= sizeof name || memchr(path.data, 0, path.len))
        return p3l_fail(ctx, "path is not a file name");
    snprintf(name, sizeof name, "%.*s", (int)path.len, path.data);
    struct stat status;
    self->in_place = stat(name, &status) == 0 && !S_ISREG(status.st_mode);
    if (self->in_place && S_ISDIR(status.st_mode))
        return p3l_fail(ctx, "cannot write %s: it is a folder", name);
    if (self->in_place || !realpath(name, self->path))
        memcpy(self->path, name, path.len + 1);
    memcpy(name, self->path, sizeof name);
    if (access(self->in_place ? name : dirname(name), W_OK) != 0)
        return png_writer_refuse(ctx, self->path);
    return P3L_OK;
}

static inline void png_writer_on_error(png_structp png, png_const_charp message)
{
    p3l_fail(png_get_error_ptr(png), "libpng: %s", message);
    png_longjmp(png, 1);
}

/* `self` starts zeroed, and is closed whether or not this succeeds. A pixel is a shade of the
 * palette, or with no palette three bytes: red, green and blue. */
static inline int png_writer_open(p3l_ctx *ctx, png_writer *self, p3l_bytes path, uint32_t width,
                                  uint32_t height, const png_color *palette)
{
    if (png_writer_aim(ctx, self, path) != P3L_OK)
        return P3L_ERROR;
    self->memory = open_memstream(&self->bytes, &self->len);
    self->png = png_create_write_struct(PNG_LIBPNG_VER_STRING, ctx, png_writer_on_error, NULL);
    self->info = png_create_info_struct(self->png);
    if (!self->memory || !self->info)
        return p3l_fail(ctx, "out of memory");
    if (setjmp(png_jmpbuf(self->png)))
        return P3L_ERROR;
    png_init_io(self->png, self->memory);
    png_set_IHDR(self->png, self->info, width, height, 8,
                 palette ? PNG_COLOR_TYPE_PALETTE : PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (palette)
        png_set_PLTE(self->png, self->info, palette, PALETTE_SIZE);
    /* Gradients are runs of one shade, and looking only for runs is several times faster. */
    png_set_compression_strategy(self->png, Z_RLE);
    png_write_info(self->png, self->info);
    return P3L_OK;
}

static inline int png_writer_row(p3l_ctx *ctx, png_writer *self, const uint8_t *row)
{
    png_set_error_fn(self->png, ctx, png_writer_on_error, NULL);
    if (setjmp(png_jmpbuf(self->png)))
        return P3L_ERROR;
    png_write_row(self->png, row);
    return P3L_OK;
}

static inline int png_writer_store(p3l_ctx *ctx, const png_writer *self)
{
    char temporary[PATH_MAX + 32];
    snprintf(temporary, sizeof temporary, "%s.%ld.part", self->path, (long)getpid());
    FILE *file = self->in_place ? fopen(self->path, "wb") : fopen(temporary, "wbx");
    if (!file)
        return png_writer_refuse(ctx, self->path);
    bool written = fwrite(self->bytes, 1, self->len, file) == self->len;
    if (fclose(file) == 0 && written && (self->in_place || rename(temporary, self->path) == 0))
        return P3L_OK;
    png_writer_refuse(ctx, self->path);
    if (!self->in_place)
        unlink(temporary);
    return P3L_ERROR;
}

/* After the last row. */
static inline int png_writer_save(p3l_ctx *ctx, png_writer *self)
{
    png_set_error_fn(self->png, ctx, png_writer_on_error, NULL);
    if (setjmp(png_jmpbuf(self->png)))
        return P3L_ERROR;
    png_write_end(self->png, NULL);
    if (fflush(self->memory) != 0)
        return p3l_fail(ctx, "out of memory");
    return png_writer_store(ctx, self);
}

static inline void png_writer_close(png_writer *self)
{
    png_destroy_write_struct(&self->png, &self->info);
    if (self->memory)
        fclose(self->memory);
    free(self->bytes);
}

#endif
