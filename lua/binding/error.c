#include "error.h"

#include "fields.h"
#include "value.h"

#define ERROR_TYPE "p3l.error"
#define LIBRARY_KEY "p3l.library" /* how the chunk names of the library's files begin */

enum { PREVIEW_BYTES = 60, PREVIEW_FIELDS = 6, PREVIEW_DEPTH = 2 };

void lp_push_error(lua_State *L, const p3l_error *error)
{
    lp_host *host = lp_host_of(L);
    luaL_checkstack(L, 8, NULL);
    lua_createtable(L, 0, 8);
    lp_set_text(L, "kind", error->kind);
    lp_set_text(L, "message", error->message);
    lp_set_text(L, "stage", error->stage);
    lp_set_text(L, "host", error->host);
    lp_set_text(L, "traceback", error->traceback);
    if (error->item)
        lp_set_integer(L, "item", error->item);
    if (error->signal)
        lp_set_integer(L, "signal", (uint64_t)error->signal);
    if (error->seeded)
        lp_set_integer(L, "seed", error->seed);
    lp_push_value(L, host, &error->value);
    lua_setfield(L, -2, "value");
    lp_push_value(L, host, &error->raised);
    lua_setfield(L, -2, "raised");
    luaL_setmetatable(L, ERROR_TYPE);
}

bool lp_is_error(lua_State *L, int index)
{
    if (!lua_istable(L, index) || !lua_getmetatable(L, index))
        return false;
    luaL_getmetatable(L, ERROR_TYPE);
    bool same = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
    return same;
}

void lp_get_origin(lua_State *L, int index, p3l_error *error)
{
    error->stage = lp_get_text(L, index, "stage");
    error->host = lp_get_text(L, index, "host");
    error->signal = (int)lp_get_integer(L, index, "signal");
}

static int raise_from_caller(lua_State *L)
{
    const char *library = lp_get_text(L, LUA_REGISTRYINDEX, LIBRARY_KEY);
    lua_Debug frame;
    for (int level = 1; lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline <= 0 || (library && !strncmp(frame.source, library, strlen(library))))
            continue;
        lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
        lua_setfield(L, -2, "where");
        break;
    }
    return lua_error(L);
}

int lp_raise(lua_State *L, p3l_error *error)
{
    lp_push_error(L, error);
    p3l_error_free(error);
    return raise_from_caller(L);
}

int lp_fail(lua_State *L, const char *kind, const char *message)
{
    lp_push_error(L, &(p3l_error){.kind = kind, .message = message});
    return raise_from_caller(L);
}

static void push_quoted(lua_State *L, int index)
{
    size_t len;
    const unsigned char *bytes = (const unsigned char *)lua_tolstring(L, index, &len);
    char text[4 * PREVIEW_BYTES + 32], *end = text;
    size_t i = 0;
    /* The cut falls between characters of UTF-8. */
    for (; i < len && i < PREVIEW_BYTES + ((bytes[i] & 0xc0) == 0x80 ? 3U : 0U); i++) {
        if (bytes[i] < ' ' || bytes[i] == 0x7f)
            end += sprintf(end, "\\%03d", bytes[i]);
        else
            end += sprintf(end, bytes[i] == '"' || bytes[i] == '\\' ? "\\%c" : "%c", bytes[i]);
    }
    *end = '\0';
    lua_pushfstring(L, "\"%s\"%s", text, i < len ? "..." : "");
}

static void push_preview(lua_State *L, int index, int depth)
{
    luaL_checkstack(L, 10, NULL);
    if (lua_type(L, index) == LUA_TSTRING) {
        push_quoted(L, index);
        return;
    }
    if (!lua_istable(L, index)) {
        luaL_tolstring(L, index, NULL);
        return;
    }
    bool list = lp_is_list(L, index);
    lua_pushliteral(L, "{");
    int text = lua_gettop(L), shown = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1), shown++) {
        lua_pushvalue(L, text);
        lua_pushstring(L, shown ? ", " : "");
        bool full = shown == PREVIEW_FIELDS || depth == PREVIEW_DEPTH;
        if (full) {
            lua_pushliteral(L, "...");
        } else if (list) {
            lp_get_at(L, index, shown + 1);
            push_preview(L, lua_gettop(L), depth + 1);
            lua_remove(L, -2);
        } else {
            lp_push_path_step(L, text + 1);
            const char *key = lua_tostring(L, -1);
            lua_pushfstring(L, "%s = ", key + (key[0] == '.'));
            lua_remove(L, -2);
            push_preview(L, text + 2, depth + 1);
        }
        lua_concat(L, lua_gettop(L) - text - 2);
        lua_replace(L, text);
        if (full)
            break;
    }
    lua_settop(L, text);
    lua_pushliteral(L, "}");
    lua_concat(L, 2);
}

const char *lp_push_preview(lua_State *L, int index)
{
    push_preview(L, lua_absindex(L, index), 0);
    return lua_tostring(L, -1);
}

/* Appends a field of the error, if it has it, to the text on top of the stack. */
static void add_field(lua_State *L, const char *name, const char *format)
{
    int text = lua_gettop(L);
    if (lp_get(L, 1, name) != LUA_TNIL) {
        int64_t integer;
        char digits[24];
        const char *shown = digits;
        if (strcmp(name, "value") == 0)
            shown = lp_push_preview(L, -1);
        else if (lp_to_integer(L, -1, &integer))
            snprintf(digits, sizeof digits, "%lld", (long long)integer);
        else
            shown = luaL_tolstring(L, -1, NULL);
        lua_pushvalue(L, text);
        lua_pushfstring(L, format, shown);
        lua_concat(L, 2);
        lua_replace(L, text);
    }
    lua_settop(L, text);
}

static int error_tostring(lua_State *L)
{
    static const char *const layout[][2] = {{"where", "%s: "},         {"kind", "%s error: "},
                                            {"message", "%s"},         {"stage", "\n  stage: %s"},
                                            {"item", "\n  item:  %s"}, {"value", "\n  value: %s"},
                                            {"host", "\n  host:  %s"}, {"signal", "\n  signal: %s"},
                                            {"seed", "\n  seed:  %s"}, {"traceback", "\n%s"}};
    lua_pushliteral(L, "");
    for (size_t i = 0; i < sizeof layout / sizeof *layout; i++)
        add_field(L, layout[i][0], layout[i][1]);
    return 1;
}

static int error_concat(lua_State *L)
{
    luaL_tolstring(L, 1, NULL);
    luaL_tolstring(L, 2, NULL);
    lua_concat(L, 2);
    return 1;
}

static int core_error(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    luaL_setmetatable(L, ERROR_TYPE);
    return 1;
}

static int core_is_error(lua_State *L)
{
    lua_pushboolean(L, lp_is_error(L, 1));
    return 1;
}

static int core_fail(lua_State *L)
{
    return lp_fail(L, luaL_checkstring(L, 1), luaL_checkstring(L, 2));
}

static int core_preview(lua_State *L)
{
    lua_settop(L, 1);
    lp_push_preview(L, 1);
    return 1;
}

static int core_set_library(lua_State *L)
{
    lua_settop(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, LIBRARY_KEY);
    return 0;
}

void lp_open_errors(lua_State *L)
{
    static const luaL_Reg metamethods[] = {
        {"__tostring", error_tostring}, {"__concat", error_concat}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"error", core_error},     {"is_error", core_is_error},       {"fail", core_fail},
        {"preview", core_preview}, {"set_library", core_set_library}, {NULL, NULL}};
    lp_define_type(L, ERROR_TYPE, metamethods);
    lua_pop(L, 1);
    luaL_setfuncs(L, functions, 0);
}
