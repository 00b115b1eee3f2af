-- Shared files run on Lua 5.4 and LuaJIT, and test for what only one of them has.
std = "max"
max_line_length = 100

-- What `p3l run` makes global.
stds.p3l_run = {
    read_globals = {
        "p3l", "seq", "pipe", "farm", "mapvector", "reducevector", "loop", "fddc", "filter",
        "flatmap", "scan", "reduce", "stencil", "startstop", "pardo",
    },
}

files["examples"] = { std = "+p3l_run" }
files["tests/bench"] = { std = "+p3l_run" }
files["tests/spec"] = { std = "+busted" }
files["tests/install"] = { std = "+busted" }
files["tests/cluster"] = { std = "+busted" }
