/* What stays in the driver's shared memory from run to run: images, plugins and shared arrays. */
#ifndef P3L_RUNTIME_RESIDENTS_H
#define P3L_RUNTIME_RESIDENTS_H

#include "skeletons/image.h"
#include "values/batch.h"

typedef struct residents {
    struct cached *cache; /* by hash, the least recently used first */
    uint64_t cached_bytes;
    struct share *shares; /* by id */
    uint64_t last_id;
} residents;

/* As a job carries it. */
bool residents_image(residents *self, arena *memory, const image *wanted, batch *out,
                     p3l_error **error);

/* All of a shared array's block; no batch if it is gone. */
batch residents_share(residents *self, uint64_t id);
/* Adds the shared array that the offset lies in, if any. */
void residents_see_share(residents *self, uint64_t offset, holding *visible);
/* Frees the shared arrays that were released before run number `oldest` started. */
void residents_sweep(residents *self, uint64_t oldest);

void residents_free(residents *self);

#endif
