local support = require "support"
local contains, output = support.contains, support.output

local function piped(lines, ...)
    return support.p3l({ "repl", ... }, { stdin = table.concat(lines, "\n") })
end

local DEFINE = "a, b = seq(function(x) return x + 1 end), seq(function(x) return x * x end)"

describe("the REPL on a pipe", function()
    it("prints values and nothing else", function()
        local result = piped {
            "\239\187\1911 + 1\r",
            "\r",
            "x = 5",
            "x, 'text', nil",
            "{ 1, { k = 'v' }, [9] = 0.1 + 0.2 }",
            "x * 2",
            "_ + 1",
        }
        assert.equal(
            '2\n5\ttext\tnil\n{1, {k = "v"}, [9] = 0.30000000000000004}\n10\n11\n',
            output(result)
        )
        assert.equal("", result.stderr)
    end)

    it(
        "cuts long and cyclic tables short",
        function()
            contains(
                output(piped {
                    "t = {} t.t = t for i = 1, 1000 do t[i] = i end",
                    "t",
                    "{ { { { t } } } }",
                }),
                "39, 40, ... 961 more}",
                "{{{{{...}}}}}"
            )
        end
    )

    it(
        "reads entries of several lines",
        function()
            assert.equal(
                "{4, 9}\n",
                output(piped {
                    "function inc(x)",
                    "  return x + 1 -- a comment",
                    "end",
                    "seq(inc) ..",
                    "  seq(function(x) return x * x end)",
                    "_:run { 1, 2 }",
                }):match "[^\n]*\n$"
            )
        end
    )

    it("goes on after errors and crashes, with no stale results", function()
        local result = piped {
            DEFINE,
            "x = = 1",
            "error 'plain'",
            ":nonsense",
            "farm(function(x) return x ~= 3 and x or error 'third' end, 2):run(p3l.range(1, 1e5))",
            "seq(function() os.exit(3) end)(1)",
            "(a .. b):run { 1, 2 }",
            "if true then",
        }
        assert.equal("{4, 9}\n", output(result))
        contains(
            result.stderr,
            "repl[2]:1:",
            "plain",
            "no command :nonsense",
            "third",
            "status 3",
            "<eof>"
        )
    end)

    it(
        "uses a redefined function in later skeletons only",
        function()
            assert.equal(
                "1\t2\n",
                output(piped {
                    "function f() return 1 end",
                    "old = seq(function() return f() end)",
                    "function f() return 2 end",
                    "old(0), seq(function() return f() end)(0)",
                })
            )
        end
    )

    it(
        "picks up a rebuilt plugin",
        function()
            assert.equal(
                "1\n2\n",
                output(piped {
                    [[function build(n)
                local file = io.open("k.c", "w")
                file:write "#include <p3l/kernel.h>\n"
                file:write("static int k(p3l_ctx *c, const int64_t *i, int64_t *o) { *o = ", n,
                    "; return P3L_OK; }\nP3L_KERNEL(k, i64, i64);\n")
                file:close()
                p3l.build({ "k.c" }, "k.so")
                p3l.load "k.so"
            end]],
                    "build(1)",
                    "seq 'k'(0)",
                    "build(2)",
                    "seq 'k'(0)",
                })
            )
        end
    )

    it(
        "keeps its workers from one shape to the next",
        function()
            assert.equal(
                "true\n",
                output(piped {
                    "s = seq(function() return p3l.pid() end)",
                    "s(1) == s:wrap(1, 1)(1)",
                })
            )
        end
    )

    it("has commands for tuning", function()
        local result = piped {
            DEFINE,
            "s = a .. b",
            ":help",
            ":parts s",
            ":graph s:wrap(3, 2)",
            ':dot s, "s.dot"',
            ":compare s, s:fuse(), p3l.range(1, 100)",
            ":stats",
            ":optimize s",
            "_:run { 3 }",
            ":kernels",
            ":quit",
            "error 'not reached'",
        }
        assert.equal("", result.stderr)
        contains(
            result.stdout,
            ":compare S1",
            "3    seq",
            "● ●",
            "The results agree",
            "starved",
            "optimize fused",
            "{16}",
            "color_pixel"
        )
        contains(support.read(result.cwd .. "/s.dot"), "digraph")
    end)

    it(
        "says that a local does not last",
        function() contains(piped { "local x = 1" }.stderr, "a local lasts for one entry") end
    )
end)

describe("the REPL in a terminal", function()
    local folder

    local function tmux(...)
        return output(support.run { "tmux", "-u", "-S", folder .. "/tmux", "-f", "/dev/null", ... })
    end

    local function expect(pattern)
        local screen
        local ok = pcall(support.wait_until, function()
            screen = tmux("capture-pane", "-p"):gsub("%s+$", "")
            return screen:find(pattern)
        end, pattern, 20)
        assert(ok, ("expected %q on this screen:\n%s"):format(pattern, screen))
    end

    local function press(...) tmux("send-keys", ...) end

    local function start()
        tmux(
            "new-session",
            "-d",
            "-x",
            "120",
            "-y",
            "50",
            ("P3L_HISTORY=%s %s repl; echo status $?; cat"):format(
                support.quote(folder .. "/history"),
                support.quote(support.command)
            )
        )
        expect "p3l>$"
    end

    before_each(function() folder = support.scratch() end)

    after_each(function() tmux "kill-server" end)

    it("completes globals, fields, methods, kernels and commands", function()
        start()
        press("s = mapv", "Tab", "(function(x) return x end)", "Enter")
        expect "s = mapvector%(function%(x%) return x end%)\np3l>$"
        for _, case in ipairs {
            { "p3l.opti", "p3l.optimize$" },
            { "s:unw", "s:unwrap$" },
            { "s:expl", "s:explain$" },
            { 'seq "color_p', '"color_pixel$' },
            { ":comp", ":compare$" },
            { "reduce", "reduce  reducevector\np3l> reduce$" },
        } do
            press("C-u", case[1], "Tab")
            expect(case[2])
        end
    end)

    it("edits several lines, and keeps its history for the next session", function()
        start()
        press("#('é' ..", "Enter")
        expect "%.%.>$"
        press("'abc')", "Enter")
        expect "\n5\np3l>$"
        press "C-d"
        expect "status 0"
        start()
        press("Up", "Enter")
        expect "\n5\np3l>$"
    end)

    it("ends on SIGTERM at the prompt", function()
        start()
        press("'pid ' .. p3l.pid()", "Enter")
        expect "pid %d+\np3l>$"
        support.kill(tonumber(tmux("capture-pane", "-p"):match "pid (%d+)"), "TERM")
        expect "status 143"
    end)

    it("returns to the prompt on Ctrl-C", function()
        start()
        press "half a line"
        expect "half a line$"
        press "C-c"
        expect "\np3l>$"
        press("farm(function(x) print('busy' .. x) while true do end end, 2):run { 1, 2 }", "Enter")
        expect "busy1"
        press "C-c"
        expect "interrupted.*\np3l>$"
        press("print('wait' .. 2) while true do pcall(p3l.sleep, 100) end", "Enter")
        expect "wait2"
        press "C-c"
        expect "wait2.*interrupted\np3l>$"
        press("farm(function(x) return -x end, 2):run { 5, 6 }", "Enter")
        expect "\n{%-5, %-6}\np3l>$"
    end)
end)
