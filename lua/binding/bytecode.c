/* Finds the globals that a function reads, so that only those are copied with it. */
#include "closure.h"

#include "fields.h"

static int write_piece(lua_State *L, const void *piece, size_t size, void *buffer)
{
    lp_write(L, buffer, piece, size);
    return 0;
}

void lp_write_bytecode(lua_State *L, int function, lp_buffer *buffer)
{
    lua_pushvalue(L, function);
    if (lp_dump(L, write_piece, buffer) != 0)
        luaL_error(L, "unable to dump a function");
    lua_pop(L, 1);
}

#if LP_LUAJIT

bool lp_push_globals_read(lua_State *L, int function, int environment_slot)
{
    (void)environment_slot;
    lp_push_jit_helper(L, "globals_read");
    lua_pushvalue(L, function);
    lua_call(L, 1, 2);
    bool takes_hold = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return takes_hold;
}

#else

/* The layout of a dump, which is the same in every release of 5.4. */
enum { HEADER_BYTES = 32, UPVALUE_BYTES = 3, OP_GETUPVAL = 9, OP_GETTABUP = 11, NO_SLOT = -1 };

typedef struct scanner {
    lua_State *L;
    const unsigned char *next;
    int names;
    bool takes_hold;
} scanner;

static size_t read_size(scanner *self)
{
    size_t size = 0;
    do
        size = size << 7 | (*self->next & 0x7f);
    while (!(*self->next++ & 0x80));
    return size;
}

static const unsigned char *read_vector(scanner *self, size_t unit, size_t *count)
{
    *count = read_size(self);
    const unsigned char *start = self->next;
    self->next += *count * unit;
    return start;
}

static const char *read_string(scanner *self, size_t *len)
{
    size_t size = read_size(self);
    const char *text = (const char *)self->next;
    *len = size ? size - 1 : 0;
    self->next += *len;
    return text;
}

static void skip_sizes(scanner *self, size_t count)
{
    for (; count > 0; count--)
        read_size(self);
}

/* Pushes the strings among the constants, by their number. */
static size_t read_constants(scanner *self)
{
    size_t count = read_size(self), len;
    lua_createtable(self->L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        int type = *self->next++ & 0x0f;
        if (type == LUA_TNUMBER) {
            self->next += sizeof(lua_Number);
        } else if (type == LUA_TSTRING) {
            const char *text = read_string(self, &len);
            lua_pushlstring(self->L, text, len);
            lp_set_at(self->L, -2, i + 1);
        }
    }
    return count;
}

static void skip_debug_information(scanner *self)
{
    size_t len;
    read_vector(self, 1, &len);
    skip_sizes(self, 2 * read_size(self));
    for (size_t locals = read_size(self); locals > 0; locals--) {
        read_string(self, &len);
        skip_sizes(self, 2);
    }
    for (size_t upvalues = read_size(self); upvalues > 0; upvalues--)
        read_string(self, &len);
}

/* Adds one of the constants on top of the stack to the names. Returns whether it is "_G". */
static bool add_name(scanner *self, size_t constant)
{
    if (lp_get_at(self->L, -1, constant + 1) != LUA_TSTRING) {
        lua_pop(self->L, 1);
        return false;
    }
    bool is_table = strcmp(lua_tostring(self->L, -1), LUA_GNAME) == 0;
    lp_append(self->L, self->names);
    return is_table;
}

/* `slot` is the upvalue that holds the globals: in this function if outermost, else its parent. */
static void scan_function(scanner *self, int slot, bool outermost)
{
    size_t len, instruction_count, upvalue_count;
    read_string(self, &len);
    skip_sizes(self, 2);
    self->next += 3;
    const unsigned char *code = read_vector(self, sizeof(uint32_t), &instruction_count);
    size_t constant_count = read_constants(self);
    const unsigned char *upvalue = read_vector(self, UPVALUE_BYTES, &upvalue_count);
    int own = outermost ? slot : NO_SLOT;
    for (size_t i = 0; !outermost && i < upvalue_count; i++, upvalue += UPVALUE_BYTES)
        if (!upvalue[0] && upvalue[1] == slot)
            own = (int)i;

    bool takes_hold = false;
    for (size_t i = 0; i < instruction_count; i++) {
        uint32_t instruction;
        memcpy(&instruction, code + i * sizeof instruction, sizeof instruction);
        uint32_t operation = instruction & 0x7f;
        if ((int)(instruction >> 16 & 0xff) != own)
            continue;
        if (operation == OP_GETUPVAL ||
            (operation == OP_GETTABUP && add_name(self, instruction >> 24)))
            takes_hold = true;
    }
    for (size_t i = 0; takes_hold && i < constant_count; i++)
        add_name(self, i);
    self->takes_hold |= takes_hold;
    lua_pop(self->L, 1);

    for (size_t children = read_size(self); children > 0; children--)
        scan_function(self, own, false);
    skip_debug_information(self);
}

bool lp_push_globals_read(lua_State *L, int function, int environment_slot)
{
    lua_newtable(L);
    int names = lua_gettop(L);
    lp_buffer *dump = lp_buffer_new(L);
    lp_write_bytecode(L, function, dump);
    scanner self = {L, (const unsigned char *)dump->start + HEADER_BYTES, names, false};
    scan_function(&self, environment_slot - 1, true);
    lp_buffer_free(dump);
    lua_pop(L, 1);
    return self.takes_hold;
}

#endif
