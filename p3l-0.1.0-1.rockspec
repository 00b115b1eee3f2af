rockspec_format = "3.0"
package = "p3l"
version = "0.1.0-1"

source = {
    url = "file://p3l-0.1.0.tar.gz", -- `make rock` writes and packs it
}

description = {
    summary = "Structured parallel programming with kernels in C or Lua",
    detailed = [[
        Compose kernels from skeletons (pipe, farm, map, reduce, divide and conquer) and run them as
        worker processes, with the results of the sequential run and recovery from crashes.
        For Lua 5.4 and LuaJIT.
    ]],
    license = "MIT",
    labels = { "parallel", "linux" },
}

supported_platforms = { "linux" }

-- 5.1 stands for LuaJIT. The build refuses 5.2 and 5.3.
dependencies = { "lua >= 5.1, < 5.5" }

build = {
    type = "make",
    build_target = "plugins module command",
    install_target = "install-rock",
    variables = {
        BUILD = "build/rock",
        CFLAGS = "$(CFLAGS)",
        LUA = "$(LUA)",
        LUA_INCDIR = "$(LUA_INCDIR)",
        LUA_LIBDIR = "$(LUA_LIBDIR)",
    },
    install_variables = {
        BINDIR = "$(BINDIR)",
        LIBDIR = "$(LIBDIR)",
        LUADIR = "$(LUADIR)",
    },
    copy_directories = { "docs", "examples" },
}

test = {
    type = "command",
    script = "tests/install/rock_test.lua",
}
