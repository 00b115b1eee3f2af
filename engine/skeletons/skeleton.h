/* A skeleton as it was composed: an immutable tree that has passed the checks. */
#ifndef P3L_SKELETONS_SKELETON_H
#define P3L_SKELETONS_SKELETON_H

#include "image/plugin.h"

#include <p3l/provider.h>

#include <stdatomic.h>

typedef struct image image;

struct p3l_skeleton {
    atomic_int refs;
    p3l_shape shape; /* owns its parts and init */
    const char *name;

    /* A seq is a kernel of a plugin, or foreign code. */
    const kernel_info *kernel;
    char *code;
    size_t code_len;
    p3l_value params;

    /* Declared types; NULL where they are known only at run time. */
    const p3l_type *in, *out;
    /* The first skeleton inside, itself included, that ... */
    const p3l_skeleton *changes_count; /* ... is not one-to-one */
    const p3l_skeleton *needs_stream;  /* ... has to see the whole stream */
    const p3l_skeleton *unorders;      /* ... lets results leave out of order */
    bool has_setup;
    unsigned depth;
    unsigned size; /* skeletons in the tree; they are numbered in preorder, from 0 */

    _Atomic(image *) image; /* made when it first runs */
};

typedef struct pattern_info {
    const char *name;
    unsigned parts; /* 0: any number */
    /* Checks the parts, and derives the types and properties. */
    bool (*check)(p3l_skeleton *self, p3l_error **error);
    p3l_role roles[4]; /* of the kernel that gives each part's result */
} pattern_info;

const pattern_info *pattern_of(p3l_pattern pattern); /* NULL if there is no such pattern */

/* Takes the caller's reference to the kernel's plugin. */
p3l_skeleton *skeleton_seq(const kernel_info *kernel, const p3l_value *params, p3l_error **error);

/* Checks that it can stand where a kernel of that form is expected. */
bool skeleton_check_form(const p3l_skeleton *self, p3l_form form, const char *where,
                         p3l_error **error);
/* Checks that items of type `given`, from `from`, suit `to`. A NULL type suits anything. */
bool skeleton_check_link(const p3l_skeleton *from, const p3l_type *given, const p3l_skeleton *to,
                         const p3l_type *wanted, p3l_error **error);

const p3l_skeleton *skeleton_part(const p3l_skeleton *self, unsigned index);

#endif
