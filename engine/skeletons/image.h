/*
 * A skeleton as it travels: its tree, with kernels as symbol names, the hashes of its plugins and
 * its foreign code. The hash of these bytes therefore stands for everything that a node will run.
 */
#ifndef P3L_SKELETONS_IMAGE_H
#define P3L_SKELETONS_IMAGE_H

#include "base/wire.h"
#include "skeletons/skeleton.h"

struct image {
    unsigned char hash[HASH_SIZE];
    char *bytes;
    size_t len;
    plugin **plugins; /* borrowed from the skeleton */
    size_t plugin_count;
};

/* Lasts as long as the skeleton. */
const image *image_of(p3l_skeleton *skeleton);
void image_free(image *self);

/* The bytes are a count of entries, then the entries: each skeleton before its parts. */
typedef struct image_entry {
    struct image_numbers {
        uint64_t pattern, count, fresh, degree, grid[3], radius, border;
        uint64_t role;
        uint64_t salt;   /* tells its random streams from those of other stages */
        uint64_t plugin; /* from 1; 0 for foreign code */
    } is;
    const char *name, *plugin_path, *code;
    size_t code_len;
    const unsigned char *hash; /* of the plugin, or of the code and its parameters */
    p3l_value constant;        /* init, or the parameters */
} image_entry;

/* The entry points into the image. */
bool image_read_entry(reader *in, image_entry *entry);

#endif
