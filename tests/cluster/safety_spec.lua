-- Who can reach a run, and what they get.
local bed = require "bed"
local lfs = require "lfs"
local support = require "support"

-- A copy that any user can run, wherever the build folder is.
local STRANGER = "/run/shared/stranger"
support.output(support.run { "cp", support.prefix .. "/tests/cluster/stranger", STRANGER })

describe("a run on one machine", function()
    local job

    before_each(function() job = bed.start_flow({ "--workers", "3" }, "pipe", { "driver" }) end)

    it("has no TCP or UDP socket", function()
        assert.is_nil(bed.shell("head", "ss -Hatunp"):find "p3l")
        bed.finish_flow(job)
    end)

    it("lets no other user into its sockets", function()
        local paths = {}
        for _, line in ipairs(support.lines(bed.shell("head", "ss -Hlxp"))) do
            local name = line:match "^%S+%s+%S+%s+%d+%s+%d+%s+(%S+)"
            assert.not_equal("@", name:sub(1, 1)) -- anyone can open an abstract name
            paths[#paths + 1] = name
        end
        for _, pid in ipairs(bed.processes "head") do
            for _, fd in ipairs(support.list(("/proc/%d/fd"):format(pid))) do
                paths[#paths + 1] = ("/proc/%d/fd/%s"):format(pid, fd)
            end
        end
        local function opened_by(user)
            local knock =
                { "setpriv", "--reuid", user, "--regid", user, "--clear-groups", STRANGER }
            return tonumber(support.output(support.run(bed.words(knock, { "knock" }, paths))))
        end
        assert.equal(0, opened_by "65534")
        assert.is_true(opened_by "0" > 0, "these are not the paths to its sockets")
        bed.finish_flow(job)
    end)
end)

describe("the driver", function()
    it("listens only on loopback until another machine is named", function()
        for _, flags in ipairs {
            { "--launcher", "local", "--hosts", "a:1,b:1" },
            { "--ticket", "ticket" },
        } do
            local job = bed.start(flags, bed.CENSUS .. "probe.pause 'end'")
            bed.paused(job, "end")
            local listeners = bed.listeners "head"
            assert.is_true(#listeners > 0)
            for _, listener in ipairs(listeners) do
                assert.equal("127.0.0.1", listener.address)
            end
            job:kill()
        end
    end)
end)

describe("the key", function()
    after_each(bed.tidy)

    for _, launcher in ipairs { "ssh", "mpi", "local" } do
        it("is on no command line and in no worker's environment under " .. launcher, function()
            local flags = { "--launcher", launcher, "--hosts", "alpha:1", "--ticket", "ticket" }
            local job = bed.start_flow(flags, "farm", { "alpha" })
            bed.assert_key_is_hidden(job)
            bed.finish_flow(job)
        end)
    end

    it("is not in the report of a failed launch", function()
        local spy = bed.script "head -n 1 >seen; exit 1"
        local job = bed.start({ "--hosts", "alpha:1", "--ssh", spy }, bed.CENSUS)
        local result = job:wait()
        assert.equal(1, result.status)
        assert.is_nil(result.stderr:find(bed.secret(job.cwd .. "/seen"), 1, true))
    end)

    it("is in a file for its owner alone, and opens no later run", function()
        local flags = { "--ticket", "ticket", "--interface", "eth0", "--ports", "4200" }
        local first = bed.start_flow(flags, "farm", { "driver" })
        assert.equal("rw-------", lfs.attributes(bed.ticket(first), "permissions"))
        local stale = support.read(bed.ticket(first))
        bed.finish_flow(first)

        local second = bed.start_flow(flags, "farm", { "driver" })
        local node_flags = { "--ticket", "-", "--join-timeout", "2" }
        assert.equal(1, bed.start_node("alpha", node_flags, { stdin = stale }):wait().status)
        assert.is_nil(bed.finish_flow(second):stdout():find "alpha")
    end)
end)

describe("a stranger", function()
    after_each(bed.tidy)

    -- All of them call one run, from a host that has no part in it.
    local function assert_outcomes(outcomes)
        local flags = { "--hosts", "alpha:1,beta:1", "--ticket", "ticket" }
        local job = bed.start_flow(flags, "pipe", { "alpha", "beta" })
        local options = { stdin = support.read(bed.ticket(job)) }
        local calls = {}
        for host, role in pairs { head = "driver", alpha = "agent", beta = "agent" } do
            local listeners = bed.listeners(host)
            assert.equal(1, #listeners)
            for manner, outcome in pairs(outcomes) do
                local call = { STRANGER, manner, role, bed.address(host), listeners[1].port }
                calls[support.start(bed.on("gamma", call), options)] = outcome
            end
        end
        for call, outcome in pairs(calls) do
            assert.equal(outcome .. ", told nothing\n", support.output(call:wait()), call.line)
        end
        bed.finish_flow(job)
        assert.is_nil(job:stderr():find "lost host")
    end

    it(
        "without the key is refused by the driver and by agents",
        function() assert_outcomes { plaintext = "refused", ["wrong-key"] = "refused" } end
    )

    it(
        "who sends noise or an endless frame is dropped",
        function() assert_outcomes { ["raw-noise"] = "dropped", ["raw-oversized"] = "dropped" } end
    )

    it(
        "with the key but no sense gets nothing and harms nothing",
        function()
            assert_outcomes { noise = "admitted", damaged = "admitted", oversized = "dropped" }
        end
    )
end)
