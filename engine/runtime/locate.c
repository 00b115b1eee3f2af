#include "runtime/locate.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <unistd.h>

#define COMMAND "bin/p3l"
#define PLAIN_NODE "libexec/p3l/p3l-node"

/* The deepest file that holds this code is lib/lua/5.4/p3l/core.so. */
enum { MAX_DEPTH = 5 };

/* The real path of the program, library or Lua module that holds this code. */
static char own_file[PATH_MAX];

/* At load time, because the loader's name for us may be relative to a folder that the host leaves.
 */
__attribute__((constructor)) static void find_own_file(void)
{
    Dl_info info;
    struct link_map *map = NULL;
    bool in_library = dladdr1(own_file, &info, (void **)&map, RTLD_DL_LINKMAP) && map->l_name[0];
    if (!realpath(in_library ? map->l_name : "/proc/self/exe", own_file))
        own_file[0] = '\0';
}

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *program_in(const char *folder, const char *name)
{
    char *path = must_format("%s/%s", folder, name);
    if (access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static char *program_on_path(const char *name)
{
    char *folders = must_strdup(setting("PATH"));
    char *path = NULL;
    for (char *rest = folders; rest && !path;) {
        const char *folder = strsep(&rest, ":");
        if (folder[0] == '/')
            path = program_in(folder, name);
    }
    free(folders);
    return path;
}

static bool is_tree(const char *folder)
{
    char *header = must_format("%s/include/p3l/kernel.h", folder);
    bool found = access(header, F_OK) == 0;
    free(header);
    return found;
}

/* The nearest installed tree that contains `file`, or NULL. */
static char *tree_around(const char *file)
{
    char *folder = must_strdup(file);
    for (int depth = 0; depth < MAX_DEPTH && strrchr(folder, '/'); depth++) {
        *strrchr(folder, '/') = '\0';
        if (is_tree(folder))
            return folder;
    }
    free(folder);
    return NULL;
}

/* As tree_around, for a path that may be a link, missing or NULL. Frees it. */
static char *tree_of(char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;
    char *tree = real ? tree_around(real) : NULL;
    free(real);
    free(path);
    return tree;
}

/* For a host that links libp3l.a: where it would have found libp3l.so. p3l.pc adds that folder. */
static char *tree_on_library_path(void)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo size;
    char *tree = NULL;
    if (program && dlinfo(program, RTLD_DI_SERINFOSIZE, &size) == 0) {
        Dl_serinfo *search = must_alloc(max_u64(size.dls_size, sizeof size));
        *search = size;
        dlinfo(program, RTLD_DI_SERINFO, search);
        const Dl_serpath *folders = search->dls_serpath;
        for (unsigned i = 0; i < size.dls_cnt && !tree; i++)
            tree = tree_of(must_format("%s/libp3l.a", folders[i].dls_name));
        free(search);
    }
    if (program)
        dlclose(program);
    return tree;
}

char *locate_prefix(void)
{
    char *tree = must_strdup(setting("P3L_PREFIX"));
    if (!tree)
        tree = tree_around(own_file);
    if (!tree)
        tree = tree_on_library_path();
    if (!tree)
        tree = tree_of(program_on_path("p3l"));
    return tree ? tree : must_strdup("/usr/local");
}

char *locate_node_program(const char *prefix, bool needs_provider, p3l_error **error)
{
    char *program = must_strdup(setting("P3L_NODE"));
    if (!program && !needs_provider)
        program = program_in(prefix, PLAIN_NODE);
    if (!program)
        program = program_in(prefix, COMMAND);
    if (!program)
        program = program_on_path("p3l");
    if (!program)
        fail(error, "launch",
             "no program to start workers from: there is no %s/%s, and no p3l on PATH "
             "(set P3L_PREFIX to the folder that p3l is installed in)",
             prefix, needs_provider ? COMMAND : PLAIN_NODE);
    return program;
}
