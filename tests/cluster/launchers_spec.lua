-- Starting agents with ssh, with mpirun and by hand, and all the ways in which that fails.
local bed = require "bed"
local support = require "support"

local function logins(host)
    return select(2, support.read("/run/bed/sshd-" .. host .. ".log"):gsub("Accepted", ""))
end

local function launch_failure(flags, host, ...)
    local failure = bed.failure(flags)
    assert.same({ "launch", host }, { failure.kind, failure.host }, failure.text)
    support.contains(failure.text, host, ...)
end

describe("ssh", function()
    after_each(bed.tidy)

    it("logs in once to each host, whatever the slots and the runs", function()
        local alpha, beta = logins "alpha", logins "beta"
        local result = bed.run({ "--hosts", "alpha:8,root@beta:4" }, bed.CENSUS:rep(3))
        assert.equal(("alpha=8 beta=4\n"):rep(3), support.output(result))
        assert.equal("", result.stderr)
        assert.same({ alpha + 1, beta + 1 }, { logins "alpha", logins "beta" })
    end)

    it("runs an example, unchanged, to the picture that one machine draws", function()
        local function picture(...)
            local arguments = bed.words({ "run", ... }, { support.root .. "/examples/mandel.lua" })
            local result = support.p3l(arguments, { cwd = bed.folder() })
            support.output(result)
            return support.read(result.cwd .. "/mandel.png")
        end
        assert.is_true(picture "--sequential" == picture("--hosts", "alpha,beta,gamma"))
    end)

    it("is the command given, with its quoted words", function()
        local flags = { "--hosts", "spare:2", "--ssh", "ssh -o 'HostName gamma'" }
        assert.equal("gamma=2", bed.output(flags, bed.CENSUS))
    end)

    it("leaves the script's stdin to the script", function()
        local code = 'probe.census(); print(table.concat(seq(string.upper):run(p3l.lines "-")))'
        assert.equal("AB", bed.output({ "--hosts", "alpha:1" }, code, { stdin = "a\nb\n" }))
    end)

    it("keeps a talkative login out of the program's output", function()
        local noisy = bed.script(('seq 100000; exec %s "$@"'):format(support.command))
        local flags = { "--hosts", "alpha:1", "--remote-p3l", noisy }
        assert.equal("alpha=1", bed.output(flags, bed.CENSUS))
    end)

    it("runs the p3l at --remote-p3l, whose path stays text", function()
        local folder = bed.folder()
        local tree = folder .. [[/it's "é" $(mkdir owned) `mkdir owned`; * \ $HOME]]
        support.output(support.run { "mkdir", tree })
        local program = support.write(
            tree .. "/p3l",
            ('#!/bin/sh\nmkdir %s/used\nexec %s "$@"\n'):format(folder, support.command)
        )
        support.output(support.run { "chmod", "+x", program })
        local flags = { "--hosts", "alpha:2", "--remote-p3l", program }
        assert.equal("alpha=2", bed.output(flags, bed.CENSUS, { cwd = tree }))
        assert.is_true(support.exists(folder .. "/used"))
        assert.equal("", bed.shell("alpha", "find /run/local /run/shared -name owned"))
    end)

    it("never gets an option or a shell's words as a host's name", function()
        local mark = bed.folder() .. "/owned"
        for _, name in ipairs {
            "-oProxyCommand=mkdir${IFS}" .. mark,
            "alpha;mkdir${IFS}" .. mark,
            "$(mkdir${IFS}" .. mark .. ")",
            "a'`mkdir${IFS}" .. mark .. "`'",
        } do
            local result = bed.run({ "--hosts=" .. name }, bed.CENSUS)
            assert.equal(2, result.status)
            support.contains(result.stderr, "mkdir")
            assert.is_false(support.exists(mark), name)
        end
    end)

    describe("fails with the host, the command and its stderr", function()
        it("if the host has no p3l", function()
            local flags = { "--hosts", "beta:1", "--remote-p3l", "/opt/absent/p3l" }
            launch_failure(flags, "beta", "ssh", "/opt/absent/p3l", "127", "not found")
        end)

        it(
            "if there is no such command",
            function()
                launch_failure(
                    { "--hosts", "beta:1", "--ssh", "absent-ssh -x" },
                    "beta",
                    "absent-ssh"
                )
            end
        )

        it("if the connection is refused", function()
            local flags = { "--hosts", "beta:1", "--ssh", "ssh -p 23" }
            launch_failure(flags, "beta", "ssh -p 23", "Connection refused")
        end)

        it("if the login is refused", function()
            local flags = { "--hosts", "beta:1", "--ssh", "ssh -l guest" }
            launch_failure(flags, "beta", "ssh -l guest", "Permission denied")
        end)

        it(
            "if one name is unknown, and leaves nothing on the other hosts",
            function()
                launch_failure(
                    { "--hosts", "alpha:1,delta:1,gamma:1" },
                    "delta",
                    "Could not resolve"
                )
            end
        )

        it("if it exits with 0 and starts nothing", function()
            local idle = bed.script "echo 'this account is suspended' >&2"
            launch_failure({ "--hosts", "beta:1", "--ssh", idle }, "beta", idle, "suspended")
        end)

        it("if the host does not answer by the deadline", function()
            bed.cut "beta"
            launch_failure({ "--hosts", "beta:1", "--join-timeout", "0.5" }, "beta", "ssh", "0.5")
        end)

        it("if it hangs, and ends it even if it ignores SIGTERM", function()
            local stuck = bed.script "trap '' TERM; echo 'touch your token' >&2; sleep 600"
            local flags = { "--hosts", "beta:1", "--ssh", stuck, "--join-timeout", "0.5" }
            local job = bed.start(flags, bed.CENSUS)
            local result = job:wait()
            assert.equal(1, result.status)
            support.contains(result.stderr, "beta", stuck, "touch your token")
            support.wait_until(function() return #job:processes() == 0 end, "its end", 5)
        end)

        it("if the agent cannot reach the driver", function()
            local flags = { "--hosts", "beta:1", "--interface", "lo", "--join-timeout", "1" }
            launch_failure(flags, "beta", "ssh")
        end)
    end)

    it("is ended by Ctrl-C while it hangs", function()
        local stuck = bed.script "mkdir started; exec sleep 600"
        local job = bed.start({ "--hosts", "beta:1", "--ssh", stuck }, bed.CENSUS)
        job:wait_until(function() return support.exists(job.cwd .. "/started") end, "ssh")
        job:signal "INT"
        assert.equal(130, job:wait().status)
        support.wait_until(function() return #job:processes() == 0 end, "its end", 5)
    end)

    it("is tried again by the next run after a failure", function()
        local flaky = bed.script 'mkdir tried 2>/dev/null && exit 255; exec ssh "$@"'
        local code = "assert(not pcall(seq(probe.host), 1)); " .. bed.CENSUS
        assert.equal("alpha=1", bed.output({ "--hosts", "alpha:1", "--ssh", flaky }, code))
    end)
end)

describe("mpirun", function()
    after_each(bed.tidy)

    local MPI = { "--launcher", "mpi", "--hosts" }

    it("starts an agent on each host, and pins no worker", function()
        local code = [[
            local function cpus() return io.popen("nproc"):read "*l" end
            print(probe.census())
            print(probe.census(function() return os.getenv "OMPI_COMM_WORLD_RANK" and cpus() end))
            print(cpus() .. "=6")]]
        local lines = support.lines(bed.output(bed.words(MPI, { "alpha:3,beta:2,head:1" }), code))
        assert.equal("alpha=3 beta=2 head=1", lines[1])
        assert.equal(lines[3], lines[2])
    end)

    it("does not take the other hosts down with one that dies", function()
        local job =
            bed.start_flow(bed.words(MPI, { "alpha:1,beta:1" }), "farm", { "alpha", "beta" })
        support.kill(bed.processes "beta", "KILL")
        bed.wait_for_loss(job, "beta")
        bed.finish_flow(job)
    end)

    it("leaves nothing running when the driver is killed", function()
        local job = bed.start_flow(bed.words(MPI, { "alpha:1" }), "farm", { "alpha" })
        job:signal "KILL"
        bed.wait_until_idle "alpha"
        support.wait_until(function() return #job:processes() == 0 end, "mpirun to end", 10)
    end)

    it("fails with the host, the command and its stderr", function()
        local flags = bed.words(MPI, { "beta:1", "--remote-p3l", "/opt/absent/p3l" })
        launch_failure(flags, "beta", "mpirun", "/opt/absent/p3l", "unable to launch")
    end)
end)

describe("p3l node, started by hand,", function()
    after_each(bed.tidy)

    local OPEN = { "--ticket", "ticket", "--interface", "eth0" }

    it("joins a run in progress, gets work, and exits with the driver", function()
        local job = bed.start_flow(OPEN, "farm", { "driver" })
        local ticket = bed.ticket(job)
        local nodes = {
            bed.start_node("alpha", { "--ticket", ticket }),
            bed.start_node("beta", { "--ticket", "-", "--slots", "1", "--name", "spare" }, {
                stdin = support.read(ticket):gsub("\n", "\r\n"),
            }),
            support.start(bed.on("gamma", {
                "sh",
                "-c",
                ("P3L_TICKET=$(cat %s) exec %s node"):format(ticket, support.command),
            })),
        }
        for _, name in ipairs { "alpha", "spare", "gamma" } do
            job:expect("heard from " .. name)
        end
        bed.finish_flow(job)
        for _, node in ipairs(nodes) do
            support.output(node:wait())
        end
        assert.is_false(support.exists(ticket))
    end)

    it("adds its slots to those of the listed hosts", function()
        local job = bed.start(
            { "--hosts", "alpha:1", "--ticket", "ticket" },
            "print(probe.census()); while p3l.workers() == 1 do p3l.sleep(0.01) end " .. bed.CENSUS
        )
        job:expect "alpha=1\n"
        bed.start_node("beta", { "--ticket", bed.ticket(job), "--slots", "3" })
        assert.equal("alpha=1\nalpha=1 beta=3\n", support.output(job:wait()))
    end)

    it("says so if its driver is gone", function()
        local job = bed.start_flow(OPEN, "farm", { "driver" })
        local ticket = support.read(bed.ticket(job))
        bed.finish_flow(job)
        local flags = { "--ticket", "-", "--join-timeout", "0.5" }
        local result = bed.start_node("alpha", flags, { stdin = ticket }):wait()
        assert.equal(1, result.status)
        support.contains(result.stderr, bed.address "head")
    end)

    it("refuses what is not a ticket", function()
        for _, text in ipairs { "", "alpha:8\n", ("\0\255"):rep(50000) } do
            local result = bed.start_node("alpha", { "--ticket", "-" }, { stdin = text }):wait()
            assert.equal(2, result.status)
            support.contains(result.stderr, "ticket")
        end
    end)
end)
