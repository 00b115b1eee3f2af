local support = require "support"
local contains, output = support.contains, support.output

local function run(code, ...)
    local words = { "run", ... }
    words[#words + 1], words[#words + 2] = "-e", code
    return support.p3l(words)
end

local SQUARE_C = [[
#include <p3l/kernel.h>
static int scaled(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    *out = *in * FACTOR;
    return P3L_OK;
}
P3L_KERNEL(scaled, i64, i64);
]]

describe("p3l", function()
    it("prints its version and its help on stdout", function()
        assert.matches("^p3l %d+%.%d+%.%d+ %(Lua", output(support.p3l { "--version" }))
        local help = output(support.p3l { "--help" })
        contains(help, "Usage: p3l run", "--sequential", "Examples:")
        assert.equal(help, output(support.p3l { "run", "--help" }))
    end)

    it("shows an example in its help that works", function()
        local example = output(support.p3l { "--help" }):match "p3l run %-e '(.-)'"
        assert.equal("9\n", output(run(example)))
    end)

    it("has every option in the man page and the manual", function()
        local man = support.read(support.root .. "/docs/p3l.1"):gsub("\\%-", "-")
        local manual = support.read(support.root .. "/docs/command.md")
        for option in output(support.p3l { "--help" }):gmatch "%-%-%l[%w-]+" do
            contains(man, option)
            contains(manual, option)
        end
    end)

    for _, case in ipairs {
        { {}, "no command" },
        { { "walk" }, "unknown command 'walk'" },
        { { "job.lua" }, "p3l run job.lua" },
        { { "run" }, "needs a script" },
        { { "run", "absent.lua" }, "absent.lua: No such file" },
        { { "run", "." }, "Is a directory" },
        { { "run", "--fast", "x.lua" }, "unknown option '--fast'" },
        { { "run", "--workers" }, "--workers needs an argument" },
        { { "run", "--workers", "0", "x.lua" }, "from 1 to 4096, not '0'" },
        { { "run", "--workers=1.5", "x.lua" }, "not '1.5'" },
        { { "run", "--workers", "1000000000", "x.lua" }, "from 1 to 4096" },
        { { "run", "--seed", "-1", "x.lua" }, "--seed takes a whole number" },
        { { "run", "--stack", "12Q", "x.lua" }, "--stack takes a size" },
        { { "run", "--stack", "99999999999999G", "x.lua" }, "--stack takes a size" },
        { { "run", "--stats=yes", "x.lua" }, "--stats takes no argument" },
        { { "run", "--join-timeout", "soon", "x.lua" }, "positive number of seconds" },
        { { "repl", "x.lua" }, "repl takes no script" },
        { { "build" }, "needs a C file" },
        { { "build", "--check", "k.c" }, "not an option of 'p3l build'" },
        { { "kernels", "a.so", "b.so" }, "at most one" },
    } do
        it("refuses `p3l " .. table.concat(case[1], " ") .. "` with status 2", function()
            local result = support.p3l(case[1])
            assert.same({ 2, "" }, { result.status, result.stdout })
            contains(result.stderr, case[2])
        end)
    end

    it("finds its library from a link, with no environment", function()
        local link = support.scratch() .. "/p3l"
        output(support.run { "ln", "-s", support.command, link })
        assert.equal(
            "2\n",
            output(
                support.run(
                    { link, "run", "-e", "print(seq(function(x) return x + 1 end)(1))" },
                    { env = { LUA_PATH = false, LUA_CPATH = false, P3L_PREFIX = false } }
                )
            )
        )
    end)
end)

describe("p3l run", function()
    it("gives a script its arguments, options among them", function()
        local script = support.write(
            support.scratch() .. "/job.lua",
            "print(arg[0], #arg, arg[1], select(2, ...))"
        )
        assert.equal(
            script .. "\t2\t--stats\ttwo words\n",
            output(support.p3l { "run", script, "--stats", "two words" })
        )
    end)

    it(
        "reads a script from stdin",
        function()
            assert.equal("x\n", output(support.p3l({ "run", "-", "x" }, { stdin = "print(...)" })))
        end
    )

    it("runs a script with a BOM, a shebang, CRLF and an awkward name", function()
        local script = support.write(
            support.scratch() .. "/mon café (1).lua",
            table.concat({
                "\239\187\191#!/usr/bin/env -S p3l run",
                "",
                "print(farm(function(x) return x * 2 end, 2)(21))",
                "error 'here'",
            }, "\r\n")
        )
        local result = support.p3l { "run", script }
        assert.equal("42\n", result.stdout)
        contains(result.stderr, "mon café (1).lua:4: here")
    end)

    it("names UTF-16 as the cause", function()
        local result =
            support.p3l { "run", support.write(support.scratch() .. "/a", "\255\254x\0") }
        assert.equal(1, result.status)
        contains(result.stderr, "UTF-16")
    end)

    it("finds modules and plugins beside the script", function()
        local folder = support.scratch()
        support.write(folder .. "/helper.lua", "return { add = function(x) return x + 1 end }")
        support.write(folder .. "/scaled.c", SQUARE_C)
        assert.equal(
            "15\n",
            output(support.p3l {
                "run",
                support.write(
                    folder .. "/job.lua",
                    [[
            local helper = require "helper"
            p3l.load("scaled.c", { flags = "-DFACTOR=3" })
            print(pipe(function(x) return helper.add(x) end, "scaled")(4))
        ]]
                ),
            })
        )
    end)

    it(
        "loads no tool for a plain run",
        function()
            assert.equal(
                "",
                output(run [[
            seq(function(x) return x end)(1)
            for _, name in ipairs { "repl", "check", "stats", "reports", "reshape", "optimize" } do
                if package.loaded["p3l." .. name] then print(name) end
            end
        ]])
            )
        end
    )

    it("applies --workers, --seed and --sequential", function()
        assert.equal("5\n", output(run("print(p3l.workers())", "--workers", "5")))
        local draw = "print(seq(function() return math.random(1e9) end)(1))"
        assert.equal(
            output(run(draw, "--seed", "7")),
            output(run(draw, "--seed=7", "--sequential"))
        )
        assert.not_equal(output(run(draw, "--seed", "7")), output(run(draw, "--seed", "8")))
        local inside = "print(seq(function() return p3l.pid() end)(1) == p3l.pid())"
        assert.equal("true\n", output(run(inside, "--sequential")))
        assert.equal("false\n", output(run(inside)))
    end)

    it("pins workers only with --bind", function()
        local code = [[
            local function cpus()
                local status = io.open("/proc/thread-self/status"):read "*a"
                return status:match "Cpus_allowed_list:%s*(%S+)"
            end
            print(seq(cpus)(1), cpus())
        ]]
        assert.matches("^%d+\t", output(run(code, "--bind")))
        assert.matches("^(%S+)\t%1\n", output(run(code)))
    end)

    it("gives kernels the stack that --stack asks for", function()
        local source = support.write(
            support.scratch() .. "/deep.c",
            [[
            #include <p3l/kernel.h>
            static int deep(p3l_ctx *ctx, const int64_t *in, int64_t *out)
            {
                volatile char frame[1 << 22];
                for (size_t i = sizeof frame; i-- > 0;)
                    frame[i] = 1;
                *out = frame[*in];
                return P3L_OK;
            }
            P3L_KERNEL(deep, i64, i64);
        ]]
        )
        local code = "print(seq 'deep'(1))"
        assert.equal("1\n", output(run(code, "--plugin", source, "--stack", "16M")))
        assert.equal(1, run(code, "--plugin", source, "--stack", "1M").status)
    end)

    it("keeps --explain and --stats off stdout", function()
        local result = run("print(farm(function(x) return x end, 3)(7))", "--explain", "--stats")
        assert.equal("7\n", output(result))
        contains(result.stderr, "farm(", "starved", "1 item in")
    end)

    it("passes on the status of os.exit", function()
        assert.equal(5, run("os.exit(5)").status)
        assert.equal(5, run("os.exit(5)", "--stats").status)
        assert.equal(1, run("os.exit(false)", "--stats").status)
    end)

    for _, case in ipairs {
        { "a syntax error", "x = = 1", "(command line):1:" },
        {
            "an error with its callers",
            "local function f()\nerror 'no'\nend\nf()",
            ":2: no\n  from (command line):4",
        },
        { "a table as an error", "error { code = 7 }", "{code = 7}" },
        { "a kernel's error", "seq(function(x) error('bad ' .. x) end):run { 8 }", "bad 8" },
        { "an unknown kernel", "seq 'colour_pixel'", "colour_pixel" },
    } do
        it("reports " .. case[1] .. " with status 1", function()
            local result = run(case[2])
            assert.same({ 1, "" }, { result.status, result.stdout })
            contains(result.stderr, "p3l: ", case[3])
        end)
    end

    it("fails when its output cannot be written", function()
        local result =
            support.run(support.quote(support.command) .. " run -e 'io.write(1)' >/dev/full")
        assert.equal(1, result.status)
        contains(result.stderr, "No space left")
        assert.equal(
            1,
            support.run(support.quote(support.command) .. " run -e 'print(1)' >/dev/full").status
        )
    end)
end)

describe("p3l run, told to stop", function()
    local SPIN = "seq(function() print 'ready' while true do end end)"
    local function stop(signal, code, ...)
        local job = support.start_p3l({ "run", "-e", code, ... }, { stdin = true })
        job:expect "ready"
        job:signal(signal)
        local result = job:wait()
        support.wait_until(function() return #job:processes() == 0 end, "the workers to end")
        return result
    end

    for name, code in pairs {
        ["in a run"] = SPIN .. "(1)",
        ["in a sequential run"] = SPIN .. "(1, { sequential = true })",
        ["in runs that pcall retries"] = "while true do pcall(" .. SPIN .. ", 1) end",
        ["in a loop of pcall"] = "print 'ready' repeat pcall(load 'repeat until x') until x",
        ["in a coroutine"] = "coroutine.wrap(function() print 'ready' while true do end end)()",
        ["in a read"] = "print 'ready' io.read()",
        ["in a sleep"] = "print 'ready' p3l.sleep(1000)",
    } do
        it(
            "ends with status 130 on SIGINT " .. name,
            function() assert.equal(130, stop("INT", code).status) end
        )
    end

    it("lets the sink finish on SIGTERM, and writes the trace", function()
        local result = stop(
            "TERM",
            ([[
            local sink = { item = print, finish = function(err) print(err.kind) end }
            pardo(startstop({ 1 }, sink, %s))
        ]]):format(SPIN),
            "--trace",
            "t.json"
        )
        assert.same({ 143, "ready\ninterrupt\n" }, { result.status, result.stdout })
        contains(support.read(result.cwd .. "/t.json"), "thread_name")
    end)

    for _, sink in ipairs { "p3l.write('-', { lines = true })", "print" } do
        it("ends quietly when the reader of " .. sink .. " goes", function()
            local code = ("pardo(startstop(p3l.range(1, math.huge), %s, farm(tostring)))"):format(
                sink
            )
            local result = support.run(
                ("{ %s run -e %s; echo $? >status; } | head -n 2"):format(
                    support.quote(support.command),
                    support.quote(code)
                )
            )
            assert.same({ "1\n2\n", "" }, { result.stdout, result.stderr })
            assert.equal("141\n", support.read(result.cwd .. "/status"))
        end)
    end
end)

describe("p3l build and p3l kernels", function()
    it("build a plugin with flags, list it and run it", function()
        local here = { cwd = support.scratch() }
        support.write(here.cwd .. "/my kernels.c", SQUARE_C)
        output(support.p3l({ "build", "my kernels.c", "--", "-DFACTOR=2" }, here))
        output(support.p3l({ "build", "my kernels.c", "-o", "five.so", "--", "-DFACTOR=5" }, here))
        assert.matches(
            "scaled +five.so +kernel +i64 %-> i64",
            output(support.p3l({ "kernels", "five.so" }, here))
        )
        for plugin, expected in pairs { ["my kernels.so"] = "8\n", ["five.so"] = "20\n" } do
            assert.equal(
                expected,
                output(
                    support.p3l({ "run", "--plugin", plugin, "-e", "print(seq 'scaled'(4))" }, here)
                )
            )
        end
    end)

    it("show the compiler's complaint", function()
        local result = support.p3l { "build", support.write(support.scratch() .. "/k.c", SQUARE_C) }
        assert.equal(1, result.status)
        contains(result.stderr, "FACTOR")
        assert.same({}, support.list(result.cwd))
    end)

    it(
        "list the bundled kernels",
        function() contains(output(support.p3l { "kernels" }), "color_pixel", "width") end
    )
end)
