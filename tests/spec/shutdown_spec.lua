-- What kernels print, and what is left when the driver ends.
local support = require "support"
local meet = require "fixtures.meet"

local quote = support.quote

local function assert_nothing_left(job)
    support.wait_until(function() return #job:processes() == 0 end, "its processes to end", 2)
end

describe("the driver's end leaves no process, socket or half file:", function()
    local PROGRAM = [[
        local p3l, meet = require "p3l", require "fixtures.meet"
        p3l.load(%q)
        local log = %q
        local s = p3l.farm(p3l.fuse(p3l.pipe(function(x)
            if x > 100 and x <= 103 then
                meet.note(log, x)
            end
            if x == 101 then
                os.execute "trap '' INT TERM HUP; sleep 1000 & sleep 1000"
            end
            while x == 102 do
                pcall(function() while true do end end)
            end
            return x
        end, p3l.seq("t_faulty", { at = 103, how = "block" }))), 3, { batch = 1 })
        p3l.pardo(p3l.startstop(p3l.range(1, 200), p3l.write("out", { lines = true }), s))
    ]]

    for _, case in ipairs {
        { "p3l", "INT", 130 },
        { "p3l", "TERM", 143 },
        { "p3l", "KILL", 137 },
        { support.lua, "INT", 1 },
        { support.lua, "KILL", 137 },
    } do
        local host, signal, status = case[1], case[2], case[3]
        it(("SIG%s of %s while kernels spin and have children"):format(signal, host), function()
            local log, folder = support.scratch() .. "/log", support.scratch()
            local code = PROGRAM:format(support.plugin "faults", log)
            local command = host == "p3l" and { support.command, "run", "-e", code }
                or { host, "-e", code }
            local job = support.start(command, { cwd = folder, env = { TMPDIR = folder } })
            job:wait_until(
                function() return #meet.notes(log) >= 3 and #job:processes() >= 6 end,
                "its kernels to be stuck"
            )
            assert.is_nil(support.proc(job.pid, "maps"):match "/dev/shm/%S*")
            job:signal(signal)
            assert_nothing_left(job)
            assert.equal(status, job:wait().status)
            assert.same({}, support.list(folder))
        end)
    end

    for name, ending in pairs { ["the end of the script"] = "", ["os.exit"] = "os.exit(0)" } do
        it(name .. " with a run under way", function()
            local code = [[
                local p3l = require "p3l"
                local s = p3l.farm(function(x) return x == 1 and x or p3l.sleep(1000) end, 2)
                reader = s:stream { 1, 2 }
                assert(reader:recv() == 1)
            ]]
            local job = support.start { support.lua, "-e", code .. ending }
            support.output(job:wait())
            assert_nothing_left(job)
        end)
    end

    for name, program in pairs {
        ["p3l.write"] = "pardo(startstop(endless, lines, farm(tostring)))",
        ["the driver"] = "for x in farm(tostring):stream(endless) do print(x) end",
        ["a kernel"] = "for _ in seq(function(x) print(x); return x end):stream(endless) do end",
    } do
        it("head closes the stdout that " .. name .. " prints to", function()
            local code = [[
                local endless, lines = p3l.range(1, math.huge), p3l.write("-", { lines = true })
            ]] .. program
            local job = support.start(
                ("%s run -e %s | head -n 2"):format(quote(support.command), quote(code))
            )
            local result = job:wait()
            assert.same({ "1\n2\n", "" }, { result.stdout, result.stderr })
            assert_nothing_left(job)
        end)
    end
end)

describe("Ctrl-C ends a loop that never does", function()
    for mode, options in support.modes() do
        for language, s in pairs {
            Lua = "loop(function() return true end, function(x) return x end)",
            C = 'loop("t_odd", "t_same_i64")',
        } do
            it(("in %s, in %s mode"):format(language, mode), function()
                local code = [[
                    local function announce(x) print "started"; io.flush(); return x end
                    pipe(announce, %s)(1, { sequential = %s })
                ]]
                local job = support.start_p3l {
                    "run",
                    "--plugin",
                    support.plugin "forms",
                    "-e",
                    code:format(s, options().sequential),
                }
                job:expect "started"
                support.sleep(0.05)
                job:signal "INT"
                assert.equal(130, job:wait().status)
                assert_nothing_left(job)
            end)
        end
    end
end)

describe("what kernels print", function()
    local function run(code)
        return support.start_p3l { "run", "--plugin", support.plugin "faults", "-e", code }
    end

    it("comes in whole lines from eight workers, and none is lost when one crashes", function()
        local result = run([[
            local function chatter(x)
                io.write("L", x, ":")
                for _ = 1, 40 do io.write(string.char(97 + x % 26):rep(500)) end
                io.write "\n"
                return x
            end
            local s = farm(pipe(chatter, seq("t_chatter", { at = 64, how = "segfault" })), 4,
                { schedule = "static", batch = 1 })
            s:run(p3l.range(1, 64), { retries = 0 })
        ]]):wait()
        local seen = {}
        for _, line in ipairs(support.lines(result.stdout)) do
            local label, item, text = line:match "^([CL](%d+)):(.*)"
            assert.is_true(item and text == string.char(97 + item % 26):rep(20000), line:sub(1, 60))
            seen[#seen + 1] = label
        end
        assert.same({ 1, 128, 128 }, { result.status, #seen, support.count_distinct(seen) })
    end)

    it("comes while the kernel still runs, each stream to its own", function()
        local job = run [[
            local s = seq(function(x)
                print "out"
                io.stderr:write "err\n"
                return x
            end) .. seq("t_chatter", { at = 1, how = "block" })
            s(1)
        ]]
        job:expect "^out\nC1:b+\n$"
        job:wait_until(function() return job:stderr() == "err\n" end, "its stderr")
    end)

    it("comes between what the driver prints before and after the run", function()
        local result = run([[
            for i = 1, 20 do
                io.write "("
                seq(function(x) io.write(x); return x end)(i % 10)
                print ")"
            end
        ]]):wait()
        local expected = support.tabulate(20, function(i) return "(" .. i % 10 .. ")" end)
        assert.same(expected, support.lines(support.output(result)))
    end)
end)
