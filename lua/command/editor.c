/* Line editing, history and completion for the REPL, by libedit. */
#include "command/host.h"

#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HISTORY_LINES = 1000 };

/* There is one terminal, and libedit's callbacks take no argument of ours. */
static struct {
    EditLine *line;
    History *history;
    FILE *screen;
    struct sigaction on_terminate;
    lua_State *reader; /* inside read_line: holds the prompt, then the completer */
} editor;

static const char *get_prompt(EditLine *line)
{
    (void)line;
    /* libedit has just set its handlers, which pass a signal on to the whole process group. That is
     * right for the terminal's signals, but SIGTERM was meant for us alone. */
    sigaction(SIGTERM, &editor.on_terminate, NULL);
    return lua_tostring(editor.reader, 1);
}

static unsigned char complete(EditLine *line, int key)
{
    (void)key;
    lua_State *L = editor.reader;
    const LineInfo *typed = el_line(line);
    int top = lua_gettop(L);
    unsigned char outcome = CC_REFRESH_BEEP;
    lua_pushvalue(L, 2);
    lua_pushlstring(L, typed->buffer, (size_t)(typed->cursor - typed->buffer));
    if (lua_pcall(L, 1, 2, 0) == 0) {
        if (lua_isstring(L, -2) && el_insertstr(line, lua_tostring(L, -2)) == 0) {
            outcome = CC_REFRESH;
        } else if (lua_isstring(L, -1)) {
            fprintf(editor.screen, "\n%s\n", lua_tostring(L, -1));
            outcome = CC_REDISPLAY;
        }
    }
    lua_settop(L, top);
    return outcome;
}

/* open_editor([history_path]): false if stdin is not a terminal. */
static int open_editor(lua_State *L)
{
    const char *history_path = luaL_optstring(L, 1, NULL);
    lua_pushboolean(L, isatty(STDIN_FILENO));
    if (!lua_toboolean(L, -1))
        return 1;

    /* In the "C" locale libedit drops every character that is not ASCII. */
    if (!setlocale(LC_CTYPE, "") || MB_CUR_MAX == 1)
        setlocale(LC_CTYPE, "C.UTF-8");
    sigaction(SIGTERM, NULL, &editor.on_terminate);
    editor.screen = isatty(STDOUT_FILENO) ? stdout : stderr;
    editor.line = el_init("p3l", stdin, editor.screen, stderr);
    editor.history = history_init();
    if (!editor.line || !editor.history)
        return luaL_error(L, "cannot start the line editor");

    HistEvent event;
    history(editor.history, &event, H_SETSIZE, HISTORY_LINES);
    history(editor.history, &event, H_SETUNIQUE, 1);
    if (history_path)
        history(editor.history, &event, H_LOAD, history_path);
    el_set(editor.line, EL_HIST, history, editor.history);
    el_set(editor.line, EL_EDITOR, "emacs");
    el_set(editor.line, EL_SIGNAL, 1);
    el_set(editor.line, EL_PROMPT, get_prompt);
    el_set(editor.line, EL_ADDFN, "p3l-complete", "Complete a name", complete);
    el_set(editor.line, EL_BIND, "^I", "p3l-complete", NULL);
    el_set(editor.line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor.line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(editor.line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_source(editor.line, NULL);
    return 1;
}

/*
 * read_line(prompt, completer): a line without its end, or nil after a signal or the end of input.
 * On Tab, completer(text before the cursor) returns text to insert, or nil and choices to show.
 */
static int read_line(lua_State *L)
{
    luaL_checkstring(L, 1);
    luaL_checktype(L, 2, LUA_TFUNCTION);
    editor.reader = L;
    int count;
    const char *text = el_gets(editor.line, &count);
    if (text && *text) {
        lua_pushlstring(L, text, strlen(text) - (text[strlen(text) - 1] == '\n'));
    } else {
        fputc('\n', editor.screen);
        lua_pushnil(L);
    }
    return 1;
}

/* remember(entry [, history_path]) */
static int remember(lua_State *L)
{
    HistEvent event;
    history(editor.history, &event, H_ENTER, luaL_checkstring(L, 1));
    if (lua_isstring(L, 2))
        history(editor.history, &event, H_SAVE, lua_tostring(L, 2));
    return 0;
}

void host_add_editor(lua_State *L)
{
    static const luaL_Reg functions[] = {{"open_editor", open_editor},
                                         {"read_line", read_line},
                                         {"remember", remember},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
