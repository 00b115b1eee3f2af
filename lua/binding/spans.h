/* A run's timeline, in bounded memory however long it lasts. */
#ifndef P3L_LUA_SPANS_H
#define P3L_LUA_SPANS_H

#include "compat.h"

#include <p3l/p3l.h>

typedef struct lp_spans lp_spans;

lp_spans *lp_spans_new(void);
void lp_spans_free(lp_spans *spans); /* takes NULL */
/* The `on_span` of p3l_options. The engine's lock guards it, so read only after the run. */
void lp_spans_record(void *spans, const p3l_span *span);
void lp_push_spans(lua_State *L, const lp_spans *spans);

#endif
