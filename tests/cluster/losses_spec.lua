-- Hosts that die, freeze or are cut off in mid-run, and drivers that do.
local bed = require "bed"
local support = require "support"

local THREE = { "--hosts", "alpha:1,beta:1,gamma:1" }
local IMPATIENT = { "--host-timeout", "1.5" }

-- In a flow through a farm, only the lost host's calls may have been made again.
local function assert_only_its_work_was_repeated(job, lost)
    local first_hosts = {}
    for item, host in support.read(job.cwd .. "/calls"):gmatch "(%d+) 1 (%a+)\n" do
        local first = first_hosts[item]
        assert(not first or first == lost or host == lost, ("item %s ran twice"):format(item))
        first_hosts[item] = first and first ~= lost and first or host
    end
end

describe("a run", function()
    after_each(bed.tidy)

    for _, shape in ipairs { "pipe", "scan", "vector" } do
        it(("of a %s outlives two of its three hosts"):format(shape), function()
            local job = bed.start_flow(THREE, shape, bed.HOSTS)
            for _, host in ipairs { "beta", "alpha" } do
                bed.keep_flowing(job)
                support.kill(bed.processes(host), "KILL")
                bed.wait_for_loss(job, host)
            end
            bed.finish_flow(job)
        end)
    end

    it("loses only the unfinished batches of a host that dies", function()
        local job = bed.start_flow(bed.words(THREE, IMPATIENT), "farm", bed.HOSTS)
        bed.halt "beta"
        bed.wait_for_loss(job, "beta")
        assert_only_its_work_was_repeated(bed.finish_flow(job), "beta")
    end)

    it("goes through a kill, a partition and a heal, and takes the host back", function()
        local flags = bed.words(THREE, IMPATIENT, { "--ticket", "ticket" })
        local job = bed.start_flow(flags, "farm", bed.HOSTS)
        support.kill(bed.processes "alpha", "KILL")
        bed.wait_for_loss(job, "alpha")
        bed.cut "beta"
        bed.wait_for_loss(job, "beta")
        bed.keep_flowing(job)
        bed.wait_until_idle "beta"
        bed.heal()
        bed.start_node("beta", { "--ticket", bed.ticket(job), "--name", "beta-again" })
        job:expect "heard from beta%-again"
        bed.finish_flow(job)
    end)

    it("goes on when the middle of its pipe is cut off, and then healed", function()
        local job = bed.start_flow(bed.words(THREE, IMPATIENT), "pipe", bed.HOSTS)
        local middle = support.read(job.cwd .. "/calls"):match "%d+ 2 (%a+)\n"
        bed.cut(middle)
        bed.wait_for_loss(job, middle)
        bed.heal()
        bed.finish_flow(job)
    end)

    it("goes on when two hosts lose each other but not the driver", function()
        local job = bed.start_flow(bed.words(THREE, IMPATIENT), "pipe", bed.HOSTS)
        local calls = support.read(job.cwd .. "/calls")
        bed.cut(calls:match "%d+ 1 (%a+)\n", calls:match "%d+ 2 (%a+)\n")
        bed.finish_flow(job)
    end)

    it("repeats nothing after a partition that is shorter than the timeout", function()
        local job = bed.start_flow(THREE, "farm", bed.HOSTS)
        bed.cut "beta"
        support.sleep(0.5)
        bed.heal()
        assert_only_its_work_was_repeated(bed.finish_flow(job), "none")
        assert.equal("", job:stderr())
    end)

    it("does not give up a host whose kernels are merely slow", function()
        local code = "print(seq(function() p3l.sleep(2.5); return probe.host() end)(1))"
        local result = bed.run(bed.words({ "--hosts", "alpha:1" }, IMPATIENT), code)
        assert.same({ 0, "alpha\n", "" }, { result.status, result.stdout, result.stderr })
    end)

    it("ignores the old results of a host that comes back", function()
        local job = bed.start(
            bed.words({ "--hosts", "alpha:1,beta:1" }, IMPATIENT),
            [[
            local function answer(x)
                if x == 1 and meet.first "first" then
                    print("stuck on " .. probe.host())
                    probe.pause "stale"
                    return "stale"
                elseif x == 1 then
                    probe.pause "fresh"
                end
                return x
            end
            print(table.concat(farm(answer):run(p3l.range(1, 5)), " "))]]
        )
        local finish_stale = bed.paused(job, "stale")
        local host = job:expect "stuck on (%a+)\n"
        local frozen = bed.processes(host)
        support.kill(frozen, "STOP")
        local finish_fresh = bed.paused(job, "fresh")
        finish_stale()
        support.kill(frozen, "CONT")
        bed.wait_until_idle(host)
        finish_fresh()
        assert.equal("1 2 3 4 5", support.lines(support.output(job:wait()))[2])
    end)

    it("spends no retry on a lost host", function()
        local job = bed.start(
            THREE,
            [[
            print(seq(function()
                if meet.first "one" or meet.first "two" then
                    print("stuck on " .. probe.host())
                    p3l.sleep(600)
                end
                return "done"
            end)(1, { retries = 1 }))]]
        )
        for _, pattern in ipairs { "stuck on (%a+)\n", "\nstuck on (%a+)\n" } do
            bed.halt(job:expect(pattern))
        end
        assert.equal("done", support.lines(support.output(job:wait()))[3])
    end)

    it("fails when no host is left", function()
        local flags = bed.words({ "--hosts", "alpha:1,beta:1" }, IMPATIENT)
        local job = bed.start_flow(flags, "farm", { "alpha", "beta" })
        bed.cut "alpha"
        support.kill(bed.processes "beta", "KILL")
        job.deadline = 8
        local result = job:wait()
        assert.equal(1, result.status)
        support.contains(result.stderr, "lost host alpha", "lost host beta", "no host")
    end)

    it("starts the hosts again if the run before it lost them all", function()
        local job =
            bed.start({ "--hosts", "alpha:1" }, "pcall(seq(probe.pause), 'busy')" .. bed.CENSUS)
        bed.paused(job, "busy")
        support.kill(bed.processes "alpha", "KILL")
        assert.equal("alpha=1\n", support.output(job:wait()))
    end)

    it("does without a host that died between runs", function()
        local job = bed.start(THREE, bed.CENSUS .. "probe.pause 'between'" .. bed.CENSUS)
        local go_on = bed.paused(job, "between")
        support.kill(bed.processes "alpha", "KILL")
        bed.wait_for_loss(job, "alpha")
        go_on()
        assert.equal("alpha=1 beta=1 gamma=1\nbeta=1 gamma=1\n", support.output(job:wait()))
    end)
end)

describe("an agent exits, with its busy workers,", function()
    after_each(bed.tidy)

    -- One agent from ssh and one started by hand, and a kernel that never ends on each.
    local function start_busy(flags)
        local job = bed.start(
            bed.words({ "--hosts", "alpha:1", "--ticket", "ticket" }, flags),
            [[
            probe.census()
            while p3l.workers() == 1 do p3l.sleep(0.01) end
            farm(function()
                print("busy on " .. probe.host())
                p3l.sleep(600)
            end, 2, { batch = 1 }):run { 1, 2 }]]
        )
        job:wait_until(function() return support.exists(job.cwd .. "/census-1") end, "a run")
        local node = bed.start_node("beta", { "--ticket", bed.ticket(job), "--slots", "1" })
        job:expect "busy on alpha"
        job:expect "busy on beta"
        return job, node
    end

    local function assert_both_leave(node, status)
        bed.wait_until_idle "alpha"
        bed.wait_until_idle "beta"
        assert.equal(status, node:wait().status)
    end

    it("on Ctrl-C", function()
        local job, node = start_busy {}
        job:signal "INT"
        assert.equal(130, job:wait().status)
        assert_both_leave(node, 0)
    end)

    it("at once when the driver is killed", function()
        local job, node = start_busy { "--host-timeout", "600" }
        job:signal "KILL"
        assert_both_leave(node, 1)
        support.contains(node:stderr(), "driver")
    end)

    it("after the timeout when the driver is cut off", function()
        local _, node = start_busy(IMPATIENT)
        bed.cut "head"
        assert_both_leave(node, 1)
    end)

    it("and they do when it alone is killed", function()
        local job = start_busy {}
        for _, pid in ipairs(bed.processes "alpha") do
            if (support.proc(pid, "cmdline") or ""):find("--launched", 1, true) then
                support.kill(pid, "KILL")
            end
        end
        bed.wait_for_loss(job, "alpha")
        bed.wait_until_idle "alpha"
    end)
end)
