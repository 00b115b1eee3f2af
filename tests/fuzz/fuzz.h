/* libFuzzer targets for the engine's decoders. Each starts from what our own encoders write. */
#ifndef P3L_TESTS_FUZZ_H
#define P3L_TESTS_FUZZ_H

#include "values/batch.h"

#include <assert.h>

#define TARGETS(X) X(message) X(link) X(batch) X(signature) X(table) X(image) X(plugin)
#define DECLARE_TARGET(name)                                                                       \
    void seed_##name(void);                                                                        \
    void fuzz_##name(const char *data, size_t len);
TARGETS(DECLARE_TARGET)

extern arena *memory;
/* Cleared after each input. It refuses large allocations, as a full machine would. */
extern region scratch;

void add_seed(const void *data, size_t len);

/* Items of every layout. */
enum { SAMPLES = 7 };
items sample_items(size_t number);
const p3l_type *sample_record(void);

#endif
