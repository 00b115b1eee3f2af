-- Naming hosts, and where the workers then go.
local bed = require "bed"
local support = require "support"

local MIB = 1024 * 1024

describe("a hostfile", function()
    local function hostfile(text, name)
        return support.write(support.scratch() .. "/" .. (name or "hosts"), text)
    end

    -- The names are only labels to this launcher, which is the quickest.
    local function census(path)
        local flags = { "--launcher", "local", "--hostfile", path }
        return bed.output(flags, "print(probe.census(probe.label))")
    end

    for _, case in ipairs {
        { "host:N", "a:2\nb:1\n" },
        { "host slots=N", "a slots=2\nb slots=1\n" },
        { "comments", "# rack 1\na:2 # café\n  # c:4\nb slots=1#spare\n" },
        { "blank lines, tabs and spaces", "\n \n\ta\tslots=2  \n\n  b:1\t\n\n" },
        { "CRLF", "# rack 1\r\na:2\r\n\r\nb slots=1\r\n" },
        { "a byte order mark", "\239\187\191a:2\r\nb:1\r\n" },
        { "no last newline", "a:2\nb:1" },
        { "a host on two lines", "a:1\nb:1\na slots=1\n" },
    } do
        it(
            "may have " .. case[1],
            function() assert.equal("a=2 b=1", census(hostfile(case[2]))) end
        )
    end

    it(
        "may have ranges of names",
        function() assert.equal("n09=2 n10=2 n12=2", census(hostfile "n[09-10,12]:2\n")) end
    )

    it(
        "may have spaces and accents in its name",
        function() assert.equal("a=1", census(hostfile("a:1\n", "mes hôtes.txt"))) end
    )

    local function refusal(path)
        local result = bed.run({ "--hostfile", path }, bed.CENSUS)
        assert.equal(2, result.status, result.stderr)
        assert.equal("", result.stdout)
        return result.stderr
    end

    for _, line in ipairs {
        "beta:0",
        "beta:-1",
        "beta:many",
        "beta slots=",
        "beta slots=1.5",
        "beta:99999999999999999999",
        "beta gamma",
        ":4",
    } do
        it(("is refused at the line %q"):format(line), function()
            local path = hostfile("# rack 1\r\nalpha:2\r\n" .. line .. "\r\n")
            support.contains(refusal(path), path .. ":3")
        end)
    end

    it("is refused if it is missing, names no host or is UTF-16", function()
        for _, path in ipairs {
            "/run/shared/absent",
            hostfile "# all are down\n\n",
            hostfile "\255\254a\0l\0p\0h\0a\0\r\0\n\0",
        } do
            support.contains(refusal(path), path)
        end
    end)
end)

describe("a wrong option", function()
    for _, flags in ipairs {
        { "--hosts", "" },
        { "--hosts", "alpha:0" },
        { "--hosts", "alpha", "--hostfile", "/etc/hosts" },
        { "--hosts", "alpha", "--launcher", "rsh" },
        { "--hosts", "alpha", "--ports", "5000-4000" },
        { "--hosts", "alpha", "--ports", "70000" },
        { "--hosts", "alpha", "--join-timeout", "soon" },
        { "--hosts", "alpha", "--host-timeout", "0" },
    } do
        it("is refused before the script runs: " .. table.concat(flags, " "), function()
            local result = bed.run(flags, "print 'started'")
            assert.same({ 2, "" }, { result.status, result.stdout })
            support.contains(result.stderr, (flags[#flags - 1]:match "(%a-)s?$"))
        end)
    end
end)

describe("workers", function()
    after_each(bed.tidy)

    it("are as many as the slots, and spread by them", function()
        local flags = { "--hosts", "alpha:1,beta:3,gamma:2" }
        assert.same(
            { "alpha=1 beta=3 gamma=2", "alpha=2 beta=6 gamma=4" },
            support.lines(bed.output(flags, bed.CENSUS .. "print(probe.census(nil, 12))"))
        )
    end)

    it("are as many as a host's CPUs if its slots are not given", function()
        local one_cpu = bed.script(('exec taskset -c 0 %s "$@"'):format(support.command))
        local flags = { "--hosts", "alpha,beta:2", "--remote-p3l", one_cpu }
        assert.equal("alpha=1 beta=2", bed.output(flags, bed.CENSUS))
    end)

    it("go where p3l.configure says, and move when it changes", function()
        local hostfile = support.write(support.scratch() .. "/hosts", "gamma slots=2\n")
        local code = ([[
            p3l.configure { hosts = { "alpha:2", "beta:1" }, launcher = "ssh", ssh = "ssh -q" }
            print(probe.census())
            p3l.configure { hosts = false, hostfile = %q }
            print(probe.census())
            p3l.configure { hostfile = false, launcher = false }
            print(probe.census(nil, 2))]]):format(hostfile)
        assert.equal("alpha=2 beta=1\ngamma=2\nhead=2", bed.output({}, code))
    end)

    it("on the driver's own host need no login, and alone no port", function()
        assert.equal("alpha=1 head=2", bed.output({ "--hosts", "head:2,alpha:1" }, bed.CENSUS))
        local job = bed.start_flow({ "--hosts", "localhost:2" }, "farm", { "driver" })
        assert.same({}, bed.listeners "head")
        bed.finish_flow(job)
    end)

    it("use the network by which ssh reached their host", function()
        for _, interface in ipairs { "eth0", "eth1" } do
            local host = bed.address("alpha", interface)
            local job = bed.start_flow({ "--hosts", host .. ":1" }, "farm", { host })
            assert.equal(host, bed.listeners("alpha")[1].address)
            bed.finish_flow(job)
            bed.wait_until_idle "alpha"
        end
    end)

    it("are not started on hosts in sequential mode", function()
        bed.reset_counters()
        local flags = { "--hosts", "alpha:2", "--sequential" }
        assert.equal("head", bed.output(flags, "print(seq(probe.host)(1))"))
        assert.equal(0, bed.bytes("head", "alpha"))
    end)

    it("share a host with the next stage where they can", function()
        local code = [[
            local function visit(trail) return trail .. " " .. probe.host() end
            local function pair() meet.gather("pairs", 2); return probe.host() end
            print(probe.tally(farm(pipe(pair, visit), 2, { batch = 1 }):run { 1, 2 }))
            print(pipe(probe.host, visit, visit, visit)(1))]]
        local lines = support.lines(bed.output({ "--hosts", "alpha:2,beta:2" }, code))
        assert.equal("alpha alpha=1 beta beta=1", lines[1])
        local first, second = lines[2]:match "^(%a+) %1 (%a+) %2$"
        assert.is_true(first ~= second, lines[2])
    end)

    -- Each of 32 items is 1 MiB between the two stages, and tiny before and after them.
    local BULKY_PIPE = [[
        local function make(x) return { probe.host(), ("%08d"):format(x):rep(2 ^ 17) } end
        local function weigh(made)
            return ("%s %s %d"):format(made[1], probe.host(), #made[2])
        end
        print(probe.tally(pipe(make, weigh):run(p3l.range(1, 32))))]]

    it("on different hosts talk directly", function()
        bed.reset_counters()
        local route = bed.output({ "--hosts", "alpha:1,beta:1" }, BULKY_PIPE)
        local maker, weigher = route:match "^(%a+) (%a+) 1048576=32$"
        assert.is_true(maker ~= weigher, route)
        assert.near(33 * MIB, bed.bytes(maker, weigher), MIB)
        assert.near(0, bed.bytes(nil, "head") + bed.bytes("head"), MIB)
    end)

    it("on hosts that cannot reach each other talk through the driver", function()
        bed.cut("alpha", "beta")
        bed.reset_counters()
        local flags = { "--hosts", "alpha:1,beta:1", "--host-timeout", "2" }
        local route = bed.output(flags, BULKY_PIPE)
        local maker, weigher = route:match "^(%a+) (%a+) 1048576=32$"
        assert.is_true(maker ~= weigher, route)
        assert.near(33 * MIB, bed.bytes("head", weigher), MIB)
    end)

    it("on one host keep their items off the network", function()
        bed.reset_counters()
        assert.equal("alpha alpha 1048576=32", bed.output({ "--hosts", "alpha:2" }, BULKY_PIPE))
        assert.near(0, bed.bytes(), MIB)
    end)

    it("use the interface that is named, for the driver and for each other", function()
        for _, interface in ipairs { "eth1", "10.78.0.1", "10.78.0.0/16" } do
            bed.reset_counters()
            bed.output({ "--hosts", "alpha:1,beta:1", "--interface", interface }, BULKY_PIPE)
            assert.near(33 * MIB, bed.bytes(nil, nil, "eth1"), 2 * MIB)
            assert.near(0, bed.bytes(nil, nil, "eth0"), MIB / 10) -- ssh's own
        end
    end)

    it("are not started if there is no such interface", function()
        local result = bed.run({ "--hosts", "alpha", "--interface", "ib9" }, bed.CENSUS)
        assert.not_equal(0, result.status)
        support.contains(result.stderr, "ib9")
    end)

    it("listen only within the range of ports, and a range that is full is named", function()
        local flags = { "--hosts", "alpha:2,beta:2", "--ports", "4100-4101", "--interface=eth0" }
        local jobs = {}
        for i = 1, 2 do
            jobs[i] = bed.start_flow(flags, "pipe", { "alpha", "beta" })
        end
        for _, host in ipairs { "head", "alpha", "beta" } do
            local ports = {}
            for _, listener in ipairs(bed.listeners(host)) do
                ports[listener.port] = true
            end
            assert.same({ [4100] = true, [4101] = true }, ports)
        end
        support.contains(bed.failure(flags).text, "4100")
        bed.finish_flow(jobs[1])
        bed.finish_flow(jobs[2])
    end)
end)
