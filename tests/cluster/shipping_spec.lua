-- What crosses to a host (code, constants and shared arrays), and what comes back from it.
-- Scratch folders are on the head's own disk, which no host can see.
local bed = require "bed"
local support = require "support"

local MIB = 1024 * 1024
local TWO = { "--hosts", "alpha:3,beta:3" }
local PRIVATE = bed.fixtures .. "/private.c"

local function build(folder, ...)
    local plugin = folder .. "/private.so"
    support.output(support.p3l { "build", PRIVATE, "-o", plugin, "--", ... })
    return plugin
end

-- Runs the code, and asserts how many MiB reach each host.
local function output_costing(mebibytes, flags, code)
    bed.reset_counters()
    local output = bed.output(flags, code)
    for _, host in ipairs { "alpha", "beta" } do
        assert.near(mebibytes, bed.bytes(nil, host) / MIB, 0.5 + mebibytes / 20)
    end
    return output
end

describe("a plugin", function()
    after_each(bed.tidy)

    -- Each of the six workers calls it.
    local ASK = [[
        local function meet_all(x) meet.gather("all", 6); return x end
        local asking = farm(p3l.fuse(pipe(meet_all, "answer")), 6, { batch = 1 })
        print(probe.tally(asking:run(p3l.range(1, 6))))]]

    local function answers(mebibytes, plugin)
        return output_costing(mebibytes, bed.words(TWO, { "--plugin", plugin }), ASK)
    end

    it("crosses to each host once, and is then found by its contents", function()
        local folder = support.scratch()
        local plugin = build(folder, "-DANSWER=1")
        assert.equal("1=6", answers(2, plugin))
        local renamed = support.write(support.scratch() .. "/renamed.so", support.read(plugin))
        assert.equal("1=6", answers(0, renamed))
        assert.equal("2=6", answers(2, build(folder, "-DANSWER=2")))
    end)

    it("is fetched again if the cached copy is damaged", function()
        local plugin = build(support.scratch(), "-DANSWER=3")
        answers(2, plugin)
        bed.shell("alpha", "truncate -s 4096 .cache/p3l/plugins/*")
        bed.shell("beta", 'for file in .cache/p3l/plugins/*; do echo >>"$file"; done')
        assert.equal("3=6", answers(2, plugin))
    end)

    it("works on a host that cannot cache it", function()
        local homeless = bed.script(('HOME=/dev/null exec %s "$@"'):format(support.command))
        local flags = { "--plugin", build(support.scratch()), "--remote-p3l", homeless }
        assert.equal("0=6", bed.output(bed.words(TWO, flags), ASK))
    end)

    it("in C is compiled by the driver alone", function()
        local source = support.write(support.scratch() .. "/k.c", support.read(PRIVATE))
        local no_compiler = bed.script(('PATH=/absent exec %s "$@"'):format(support.command))
        local flags = bed.words(TWO, { "--plugin", source, "--remote-p3l", no_compiler })
        assert.equal("0=6", bed.output(flags, ASK))
    end)

    it("that needs a library which a host lacks fails with both their names", function()
        local folder = support.scratch()
        local source = support.write(folder .. "/site.c", "int site_license;\n")
        support.output(support.run { "cc", "-shared", source, "-o", "/run/local/libsite.so" })
        local plugin =
            build(folder, "-Wl,--no-as-needed,-rpath,/run/local", "-L/run/local", "-lsite")
        support.output(support.run { "cp", "/run/local/libsite.so", "/run/shared" })
        bed.shell("alpha", "cp /run/shared/libsite.so /run/local")

        local asking = 'print(pipe("answer", "answer")(1))'
        assert.equal("1", bed.output({ "--hosts", "alpha:1", "--plugin", plugin }, asking))
        local failure = bed.failure({ "--hosts", "alpha:1,beta:1", "--plugin", plugin }, asking)
        assert.equal("beta", failure.host)
        support.contains(failure.text, "libsite.so", "beta")
    end)
end)

describe("another build of the engine", function()
    after_each(bed.tidy)

    local ours, theirs, program

    -- A copy of the command that differs in the hash of its sources.
    setup(function()
        local arguments = "seq(function() return io.open('/proc/self/cmdline'):read '*a' end)(1)"
        ours = assert(bed.output({}, ("print(%s)"):format(arguments)):match "%+(%x+)")
        theirs = (ours:sub(1, 1) == "f" and "e" or "f") .. ours:sub(2)
        local tree = bed.folder()
        support.output(
            support.run(
                ("cd %s && cp -r bin include lib libexec share %s"):format(
                    support.quote(support.prefix),
                    tree
                )
            )
        )
        program = tree .. "/bin/p3l"
        support.write(program, (support.read(program):gsub(ours, theirs)))
    end)

    it("is refused with the host and both versions", function()
        local failure = bed.failure { "--hosts", "beta:1", "--remote-p3l", program }
        assert.same({ "launch", "beta" }, { failure.kind, failure.host })
        support.contains(failure.text, "beta", ours, theirs)
    end)

    it("started by hand is told why, and the run goes on", function()
        local job = bed.start_flow({ "--hosts", "alpha:1", "--ticket", "ticket" }, "farm", {})
        local result = support.run(bed.on("beta", { program, "node", "--ticket", bed.ticket(job) }))
        assert.equal(1, result.status)
        support.contains(result.stderr, ours, theirs)
        assert.is_nil(bed.finish_flow(job):stdout():find "beta")
    end)
end)

describe("8 MiB cross to each host once", function()
    after_each(bed.tidy)

    -- Checks the work of all six workers on 600 items, of which each reads the table.
    local PROLOGUE = [[
        local numbers = p3l.array("i64", p3l.range(1001, 1000 + 2 ^ 20))
        local runs, items = 0, p3l.range(1000, 600000, 1000)
        local function check(kernel, source)
            runs = runs + 1
            local register, arrived = "run-" .. runs, false
            local function meet_all(x)
                if not arrived then meet.gather(register, 6) end
                arrived = true
                return x
            end
            local all = farm(p3l.fuse(pipe(meet_all, kernel)), 6, { batch = 1 })
            local results = all:run(source or items)
            for i = 1, #items do assert(results[i] == 1000 + items[i]) end
        end
    ]]

    for _, case in ipairs {
        {
            "a Lua kernel's parameters",
            "check(seq(function(i, p) return p[1][i] end, { numbers }))",
        },
        { "a Lua kernel's upvalue", "check(function(i) return numbers[i] end)" },
        {
            "a shared array in items, as slices, over two runs",
            [[
            local shared, slices = p3l.share(numbers), {}
            for i = 1, #items do slices[i] = shared:slice(items[i]) end
            for _ = 1, 2 do check(function(slice) return slice[1] end, slices) end]],
        },
        {
            "a shared array in two kernels",
            [[
            local shared = p3l.share(numbers)
            check(function(i) return shared[i] end)
            check(seq(function(i, p) return p[1][i] end, { shared }))]],
        },
    } do
        it("as " .. case[1], function() output_costing(8, TWO, PROLOGUE .. case[2]) end)
    end

    it("as a C kernel's parameters", function()
        local flags = bed.words(TWO, { "--plugin", build(support.scratch(), "-DANSWER=4") })
        output_costing(8 + 2, flags, PROLOGUE .. 'check(seq("look_up", { table = numbers }))')
    end)
end)

describe("a kernel on another host", function()
    after_each(bed.tidy)

    local BETA = { "--hosts", "beta:2" }

    it("gets the modules that only the driver has", function()
        local folder = support.scratch()
        support.write(folder .. "/early.lua", "return { double = function(x) return 2 * x end }")
        support.write(folder .. "/late.lua", "return require('early').double(100)")
        local script = support.write(
            folder .. "/main.lua",
            [[
            local early = require "early"
            print(farm(function(x) return early.double(x) + require "late" end)(4))]]
        )
        local result = support.p3l(bed.words({ "run" }, BETA, { script }), { cwd = bed.folder() })
        assert.equal("208\n", support.output(result))
    end)

    it("starts in the driver's folder, and a host that lacks it says so once", function()
        local folder = bed.folder()
        support.write(folder .. "/note", "found")
        local code = "print(seq(function(name) return io.open(name):read '*a' end) 'note')"
        assert.equal("found", bed.output(BETA, code, { cwd = folder }))
        local private = support.scratch()
        local result = bed.run(BETA, bed.CENSUS, { cwd = private })
        assert.equal("beta=2\n", support.output(result))
        assert.equal(1, #support.lines(result.stderr))
        support.contains(result.stderr, "beta", private)
    end)

    it("prints to the driver's stdout and stderr, in whole lines", function()
        local result = bed.run(
            TWO,
            [[
            farm(function(x)
                for _ = 1, 20 do io.write(("%03d"):format(x):rep(300)); io.flush() end
                io.write "\n"
                io.stderr:write(("%03d"):format(x), "\n")
                return x
            end):run(p3l.range(1, 60))
            print "end"]]
        )
        local out, err = support.lines(support.output(result)), support.lines(result.stderr)
        assert.equal("end", table.remove(out))
        table.sort(out)
        table.sort(err)
        assert.same(support.tabulate(60, function(x) return ("%03d"):format(x) end), err)
        assert.same(support.tabulate(60, function(x) return err[x]:rep(6000) end), out)
    end)

    it("may print more than a slow reader of stdout takes, and is not given up", function()
        local code = 'farm(function(x) print(("x"):rep(9999)); return x end):run(p3l.range(1, 999))'
        local slowly = { "sh", "-c", '"$@" | { sleep 2.5; wc -c; }', "-" }
        local result =
            bed.run(bed.words(BETA, { "--host-timeout", "1.5" }), code, { under = slowly })
        assert.same({ "9990000\n", "" }, { result.stdout, result.stderr })
    end)

    it("raises an error that names its host, stage and item", function()
        local failure = bed.failure(
            BETA,
            [[
            local function picky(x) return x == 70 and error "seventy" or x end
            farm(picky):run(p3l.range(10, 1000, 10))]]
        )
        assert.same({ "kernel", "beta" }, { failure.kind, failure.host })
        support.contains(failure.text, "seventy", "item:  7", "beta")
    end)

    local function faulty(code)
        return bed.words(BETA, { "--plugin", support.plugin "faults" }), code
    end

    it("that crashes once costs nothing", function()
        local result = bed.run(faulty [[
            local once = seq("t_faulty", { at = 500, how = "segfault", once = "crashed" })
            local sums = (farm(once) .. reduce "add_i64"):run(p3l.range(1, 1000))
            print(sums[1], meet.marked "crashed")]])
        assert.equal("500500\ttrue\n", support.output(result))
    end)

    it("that always crashes is blamed, with its backtrace and its last words", function()
        local result = bed.run(
            faulty [[
            local chatter = farm(seq("t_chatter", { at = 5, how = "segfault" }))
            local _, failure = pcall(chatter.run, chatter, p3l.range(1, 9))
            print(failure.kind, failure.item, failure.host, failure.signal, failure.traceback)]]
        )
        support.contains(
            support.output(result),
            "crash\t5\tbeta\t11\t",
            "store_through_null",
            "C5:"
        )
    end)

    it(
        "that hangs is ended by the timeout",
        function()
            assert.equal(
                "1 timeout 3",
                bed.output(faulty [[
            local options = { timeout = 0.3, on_error = function(failure) return failure.kind end }
            local blocking = farm(seq("t_faulty", { at = 2, how = "block" }))
            print(table.concat(blocking:run({ 1, 2, 3 }, options), " "))]])
            )
        end
    )

    it("gives integers exactly, however far apart they are", function()
        local code = [[
            for _, first in ipairs { 0, -1000, math.maxinteger, math.mininteger } do
                for _, span in ipairs { 2 ^ 7, 2 ^ 8, 2 ^ 15, 2 ^ 16, 2 ^ 31, 2 ^ 32, 2 ^ 52 } do
                    for _, edge in ipairs { span - 1, span, -span, -span - 1 } do
                        local items = p3l.array("i64", 4096)
                        for i = 1, #items do items[i] = first + i % 2 end
                        items[3000] = first + math.floor(edge)
                        local results = farm("identity", 1, { batch = #items }):run(items)
                        assert(p3l.array("i64", results) == items, first .. " " .. edge)
                    end
                end
            end
            print "exact"]]
        assert.equal("exact", bed.output(BETA, code))
    end)

    it("takes and gives an item that is larger than any frame", function()
        local code = [[
            local item = p3l.array("i64", p3l.range(1, 10 * 2 ^ 20)):bytes()
            print(pipe(string.reverse, string.reverse)(item) == item)]]
        assert.equal("true", bed.output({ "--hosts", "alpha:1,beta:1" }, code))
    end)

    it("is fed and drained by sources and sinks on the driver's host", function()
        local folder = support.scratch()
        support.write(folder .. "/in", "a\nb\n")
        bed.output(
            BETA,
            ([[
            local function sign(line) return line .. " " .. probe.host() end
            local source, sink = p3l.lines "%s/in", p3l.write("%s/out", { lines = true })
            pardo(startstop(source, sink, farm(sign)))
            p3l.load %q
            local numbers = seq("t_numbers", { count = 100, log = "%s/source" })
            local checksum = seq("t_checksum", { log = "%s/sink" })
            pardo(startstop(numbers, checksum, farm "t_square"))]]):format(
                folder,
                folder,
                support.plugin "forms",
                folder,
                folder
            )
        )
        assert.equal("a beta\nb beta\n", support.read(folder .. "/out"))
        local files = { "in", "out", "sink.down", "sink.up", "source.down", "source.up" }
        assert.same(files, support.list(folder))
    end)
end)
