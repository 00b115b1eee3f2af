-- Inside an allocation of a Slurm cluster whose nodes, alpha and beta, have four CPUs each.
local bed = require "bed"
local support = require "support"

local function allocation(...) return { under = { "salloc", "--quiet", ... } } end

local function both_nodes() return allocation("--nodes=2", "--ntasks-per-node=2") end

-- Submits a batch job, which prints to the file "out" in `folder`.
local function submit(folder, ...)
    local command = { "sbatch", "--output=out", "--export=ALL", ... }
    support.output(support.run(command, { cwd = folder }))
end

local function printed(folder, pattern)
    local function text()
        return support.exists(folder .. "/out") and support.read(folder .. "/out") or ""
    end
    local ok = pcall(support.wait_until, function() return text():find(pattern) end)
    assert(ok, ("expected %q in: %s"):format(pattern, text()))
    return text()
end

describe("in a Slurm allocation", function()
    after_each(function()
        support.output(support.run { "scancel", "--user=root" })
        bed.tidy()
    end)

    it("a script needs no flag to use each node's CPUs", function()
        local code = bed.CENSUS
            .. [[print(probe.census(function()
            return os.getenv "SLURM_STEP_ID" and "step"
        end))]]
        local result = bed.run({}, code, allocation("--nodes=2", "--ntasks=6"))
        assert.equal("alpha=4 beta=2\nstep=6\n", support.output(result))
        assert.equal("", result.stderr)
    end)

    it("CPUs count, not tasks", function()
        local options = allocation("--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=3")
        assert.equal("alpha=3 beta=3", bed.output({}, bed.CENSUS, options))
    end)

    it("flags choose some of the nodes, another launcher, or none", function()
        assert.equal("beta=1", bed.output({ "--hosts", "beta:1" }, bed.CENSUS, both_nodes()))
        local ssh = { "--launcher", "ssh", "--hosts", "gamma:1" }
        assert.equal("gamma=1", bed.output(ssh, bed.CENSUS, both_nodes()))
        local alone = { "--launcher", "local", "--workers", "2" }
        assert.equal("head=2", bed.output(alone, bed.CENSUS, both_nodes()))
    end)

    it("mpirun uses its nodes", function()
        local flags = { "--launcher", "mpi" }
        assert.equal("alpha=2 beta=2", bed.output(flags, bed.CENSUS, both_nodes()))
    end)

    it("the manual's batch script runs on both nodes", function()
        local manual = support.read(support.root .. "/docs/cluster.md")
        local folder = bed.folder()
        support.write(folder .. "/job.sh", assert(manual:match "```sh\n(#!.-#SBATCH.-)```"))
        support.write(folder .. "/mandel.lua", bed.code(bed.CENSUS))
        local path = ("PATH=%s/bin:%s"):format(support.prefix, os.getenv "PATH")
        submit(folder, "--export=ALL," .. path, "job.sh")
        assert.equal("alpha=4 beta=4\n", printed(folder, "\n"))
    end)

    it("a batch job on one node opens no port", function()
        local folder = bed.folder()
        support.write(folder .. "/main.lua", bed.code(bed.CENSUS .. "probe.pause 'end'"))
        submit(
            folder,
            "--nodelist=beta",
            "--ntasks=1",
            "--wrap",
            support.command .. " run main.lua"
        )
        assert.equal("beta=1\n", printed(folder, "\n"))
        assert.same({}, bed.listeners "beta")
    end)

    it("a node that dies does not take the other down", function()
        local job = bed.start_flow({}, "farm", { "alpha", "beta" }, both_nodes())
        support.kill(bed.processes "beta", "KILL")
        bed.wait_for_loss(job, "beta")
        bed.finish_flow(job)
    end)

    it("a node outside it is an error with srun's own words", function()
        local failure = bed.failure({ "--hosts", "gamma:1" }, nil, both_nodes())
        assert.same({ "launch", "gamma" }, { failure.kind, failure.host })
        support.contains(failure.text, "srun", "srun: error")
    end)

    it("the key is on no command line", function()
        local job = bed.start_flow({ "--ticket", "ticket" }, "farm", { "alpha" }, both_nodes())
        bed.assert_key_is_hidden(job)
        bed.finish_flow(job)
    end)
end)
