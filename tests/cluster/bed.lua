-- What the cluster specs share. They run on the head of the cluster that bed/run makes.
local lfs = require "lfs"
local support = require "support"

local bed = {}

assert(support.exists "/run/bed", "use `make test-cluster`, which runs this in a test cluster")

bed.HOSTS = { "alpha", "beta", "gamma" }
bed.fixtures = support.root .. "/tests/cluster/fixtures"

local CONTROL = support.root .. "/tests/cluster/bed/host"
local NUMBERS = { head = 1, alpha = 2, beta = 3, gamma = 4 }
local NETWORKS = { eth0 = "10.77.0.", eth1 = "10.78.0." }

function bed.words(...)
    local words = {}
    for _, list in ipairs { ... } do
        for _, word in ipairs(list) do
            words[#words + 1] = word
        end
    end
    return words
end

local function output_of(command) return support.output(support.run(command)) end

-- Files

local folders = 0

-- A new folder that all hosts see. One from support.scratch is the head's alone.
function bed.folder()
    folders = folders + 1
    assert(lfs.mkdir("/run/shared/" .. folders))
    return "/run/shared/" .. folders
end

-- Writes a shell script that all hosts see, and returns its path.
function bed.script(text)
    local path = support.write(bed.folder() .. "/script", "#!/bin/sh\n" .. text .. "\n")
    output_of { "chmod", "+x", path }
    return path
end

-- Hosts

local function first_process(host)
    local record = "/run/bed/" .. host .. ".pid"
    return host == "head" and 1 or support.exists(record) and tonumber(support.read(record))
end

-- The words that run a command on a host.
function bed.on(host, command)
    return host == "head" and command or bed.words({ CONTROL, "on", host }, command)
end

-- What a line of shell prints on a host.
function bed.shell(host, line) return output_of(bed.on(host, { "sh", "-c", line })) end

function bed.halt(host) output_of { CONTROL, "halt", host } end

function bed.boot(host) output_of { CONTROL, "boot", host } end

local function link(pid, name)
    return lfs.symlinkattributes(("/proc/%d/%s"):format(pid, name), "target")
end

local function all_processes()
    local pids = {}
    for name in lfs.dir "/proc" do
        pids[#pids + 1] = tonumber(name)
    end
    return pids
end

-- The agents and workers that are alive on a host, by the head's ids for them.
function bed.processes(host)
    local pids, first = {}, first_process(host)
    local namespace = first and link(first, "ns/pid")
    for _, pid in ipairs(all_processes()) do
        local ours = (link(pid, "exe") or ""):find "/p3l[^/]*$"
        if ours and link(pid, "ns/pid") == namespace and support.alive(pid) then
            pids[#pids + 1] = pid
        end
    end
    return pids
end

function bed.wait_until_idle(host)
    support.wait_until(function() return #bed.processes(host) == 0 end, "p3l to leave " .. host, 8)
end

-- The network

function bed.address(host, interface) return NETWORKS[interface or "eth0"] .. NUMBERS[host] end

-- Drops all packets between `host` and `other`, or between it and everyone.
function bed.cut(host, other)
    local pairs_to_cut = {}
    for name in pairs(other and { [other] = true } or NUMBERS) do
        for from in pairs(NETWORKS) do
            for to in pairs(NETWORKS) do
                local here, there = bed.address(host, from), bed.address(name, to)
                table.insert(pairs_to_cut, here .. " . " .. there)
                table.insert(pairs_to_cut, there .. " . " .. here)
            end
        end
    end
    output_of { "nft", "add element bridge switch cut {", table.concat(pairs_to_cut, ","), "}" }
end

function bed.heal() output_of { "nft", "flush set bridge switch cut" } end

function bed.reset_counters() output_of { "nft", "flush set bridge switch traffic" } end

-- The bytes sent from one machine (nil: any) to another since the counters were reset, on one
-- interface or on both.
function bed.bytes(sender, receiver, interface)
    local function is(address, host)
        local network, number = address:match "^(.*%.)(%d+)$"
        return (not host or tonumber(number) == NUMBERS[host])
            and (not interface or network == NETWORKS[interface])
    end
    local total, counters = 0, output_of { "nft", "list set bridge switch traffic" }
    for from, to, bytes in counters:gmatch "([%d.]+) %. ([%d.]+) counter packets %d+ bytes (%d+)" do
        total = total + (is(from, sender) and is(to, receiver) and tonumber(bytes) or 0)
    end
    return total
end

-- The TCP ports on which p3l listens on a machine, each as { address =, port = }.
function bed.listeners(host)
    local listeners = {}
    for _, line in ipairs(support.lines(bed.shell(host, "ss -Hltnp"))) do
        if line:find '"p3l' then
            local address, port = line:match "^%S+%s+%d+%s+%d+%s+(%S+):(%d+)"
            listeners[#listeners + 1] = { address = address, port = tonumber(port) }
        end
    end
    return listeners
end

-- Runs

-- `meet` and `probe` are in scope in the code that specs run.
function bed.code(code)
    return 'local meet, probe = require "fixtures.meet", require "fixtures.probe"; '
        .. 'io.stdout:setvbuf "line"; '
        .. code
end

local function in_shared_folder(options)
    options = options or {}
    options.cwd = options.cwd or bed.folder()
    return options
end

-- Starts `p3l run FLAGS -e CODE` on the head, in a folder that all hosts see. The options are those
-- of support.start, and `under`: the words of a command that runs it.
function bed.start(flags, code, options)
    options = in_shared_folder(options)
    local command = bed.words({ support.command, "run" }, flags, { "-e", bed.code(code) })
    return support.start(bed.words(options.under or {}, command), options)
end

function bed.run(flags, code, options) return bed.start(flags, code, options):wait() end

-- What a run that must succeed prints, without the last newline.
function bed.output(flags, code, options)
    return (support.output(bed.run(flags, code, options)):gsub("\n$", ""))
end

bed.CENSUS = "print(probe.census())"

-- Runs code that must raise an error. Returns its `kind` and `host`, and its report as `text`.
function bed.failure(flags, code, options)
    local report = ([[
        local ok, failure = pcall(function() %s end)
        assert(not ok, "the run did not fail")
        print(failure.kind, failure.host, failure)]]):format(code or bed.CENSUS)
    local kind, host, text = bed.output(flags, report, options):match "^(.-)\t(.-)\t(.*)"
    return { kind = kind, host = host, text = text }
end

-- Waits until the script is in probe.pause(name), and returns a function that lets it go on.
function bed.paused(job, name)
    local path = job.cwd .. "/" .. name
    job:wait_until(function() return support.exists(path .. ".reached") end, "the pause " .. name)
    return function() support.write(path .. ".passed", "") end
end

-- Starts `p3l node` by hand on a host.
function bed.start_node(host, flags, options)
    return support.start(bed.on(host, bed.words({ support.command, "node" }, flags)), options)
end

-- The path of the ticket of a job that was given `--ticket ticket`, once it is there.
function bed.ticket(job)
    local path = job.cwd .. "/ticket"
    return job:wait_until(function() return support.exists(path) and path end, "the ticket")
end

function bed.secret(ticket) return assert(support.read(ticket):match "^p3l%-ticket %x+ (%x+) ") end

-- Looks at every process of the cluster.
function bed.assert_key_is_hidden(job)
    local secret, workers = bed.secret(bed.ticket(job)), 0
    for _, pid in ipairs(all_processes()) do
        local line = support.proc(pid, "cmdline") or ""
        assert(not line:find(secret, 1, true), "the key is in " .. line:gsub("%z", " "))
        if line:find("--worker\0", 1, true) then
            workers = workers + 1
            local environment = support.proc(pid, "environ") or ""
            assert(not environment:find(secret, 1, true), "a worker has the key")
        end
    end
    assert(workers > 0, "no worker was found")
end

function bed.wait_for_loss(job, host)
    local line = "lost host " .. host
    job:wait_until(function() return job:stderr():find(line, 1, true) end, line)
end

-- Starts fixtures/flow.lua, and returns once it has results from each of `hosts`.
function bed.start_flow(flags, shape, hosts, options)
    options = in_shared_folder(options)
    local script = { bed.fixtures .. "/flow.lua", shape }
    local command = bed.words(options.under or {}, { support.command, "run" }, flags, script)
    local job = support.start(command, options)
    for _, host in ipairs(hosts) do
        job:expect("heard from " .. host)
    end
    return job
end

-- Waits until a flow has delivered more results than its window could have held.
function bed.keep_flowing(job)
    local count = tonumber(job:stdout():match ".*at (%d+)\n" or 0)
    job:expect(("at %d\n"):format(count + 200))
end

-- Ends a flow that must still be flowing, and whose results must all be right.
function bed.finish_flow(job)
    bed.keep_flowing(job)
    support.write(job.cwd .. "/stop", "")
    support.contains(support.output(job:wait()), "complete")
    return job
end

-- For after_each. Mends the cluster, and fails if anything of p3l's has outlived its driver.
function bed.tidy()
    bed.heal()
    local leftover
    for _, host in ipairs(bed.HOSTS) do
        if not pcall(bed.wait_until_idle, host) then
            leftover = host
            support.kill(bed.processes(host), "KILL")
        end
        if not first_process(host) then
            bed.boot(host)
        end
    end
    assert(not leftover, ("processes outlived their driver on %s"):format(tostring(leftover)))
end

return bed
