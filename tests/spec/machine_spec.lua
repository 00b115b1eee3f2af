-- Machines that are restricted or oddly set up, and input past the limits.
local support = require "support"

local p3l = support.load "faults"
local failure, quote = support.failure, support.quote

local function p3l_line(code)
    return ("exec %s run -e %s"):format(quote(support.command), quote(code))
end

local SUM =
    [[print((farm(pipe(math.abs, math.abs), 3) .. reduce(math.max)):run(p3l.range(1, 999))[1])]]
local DEGREE = [[
    farm(tostring):run { 1 }
    for _, stage in ipairs(p3l.stats().stages) do
        if stage.role ~= "source" and stage.role ~= "sink" then print(stage.degree) end
    end
]]

-- Runs a line of shell that may mount things, which no other process sees.
local function with_private_mounts(line, options)
    return support.run({ "unshare", "--map-root-user", "--mount", "sh", "-ec", line }, options)
end
local it_with_mounts = with_private_mounts("mount -t tmpfs none .").status == 0 and it or pending

describe("the default degree", function()
    local cpus = tonumber(support.output(support.run { "nproc" }))

    it("follows the affinity mask", function()
        local first = support.proc(support.pid, "status"):match "Cpus_allowed_list:%s*(%d+)"
        local result = support.run { "taskset", "-c", first, "sh", "-c", p3l_line(DEGREE) }
        assert.equal("1\n", support.output(result))
    end)

    for quota, degree in pairs { [50000] = 1, [150000] = math.min(2, cpus) } do
        it_with_mounts(("follows a cgroup quota of %g CPUs"):format(quota / 100000), function()
            assert.equal(
                degree .. "\n",
                support.output(with_private_mounts(([[
                mount -t tmpfs none /sys/fs/cgroup
                for folder in /sys/fs/cgroup /sys/fs/cgroup/cpu /sys/fs/cgroup/cpu,cpuacct; do
                    mkdir -p $folder
                    echo %d 100000 >$folder/cpu.max
                    echo %d >$folder/cpu.cfs_quota_us
                    echo 100000 >$folder/cpu.cfs_period_us
                done
            ]]):format(quota, quota) .. p3l_line(DEGREE)))
            )
        end)
    end
end)

describe("a run works", function()
    it("with a TMPDIR of 150 characters, which it leaves empty", function()
        local folder = support.scratch() .. "/" .. ("long name "):rep(15)
        support.run { "mkdir", folder }
        local result = support.run(p3l_line(SUM), { env = { TMPDIR = folder }, cwd = folder })
        assert.equal("999\n", support.output(result))
        assert.same({}, support.list(folder))
    end)

    it("from an installation that was moved to a folder with spaces", function()
        local folder = support.scratch() .. "/my tools"
        local result = support.run(
            ("mkdir %s && cd %s && cp -RL bin include lib libexec share %s && %s"):format(
                quote(folder),
                quote(support.prefix),
                quote(folder),
                quote(folder .. "/bin/p3l") .. " run -e " .. quote(SUM)
            ),
            { env = { LUA_PATH = false, LUA_CPATH = false, P3L_PREFIX = false } }
        )
        assert.equal("999\n", support.output(result))
    end)

    it("with stdin and stderr closed", function()
        assert.equal("999\n", support.output(support.run(p3l_line(SUM) .. " <&- 2>&-")))
    end)

    it("and survives a crash when SIGCHLD is ignored", function()
        local code = [[
            local meet = require "fixtures.meet"
            print(farm(function(x) meet.die_once "grave"; return x end, 2)(7))
        ]]
        local result =
            support.run { "env", "--ignore-signal=CHLD", support.command, "run", "-e", code }
        assert.equal("7\n", support.output(result))
    end)
end)

describe("a low open-file limit", function()
    local WIDE = [[print(#farm(tostring, 24, { schedule = "static" }):run(p3l.range(1, 240)))]]

    it("is raised if it is only the soft one", function()
        assert.equal(
            "240\n",
            support.output(support.run("ulimit -S -n 32; " .. p3l_line(WIDE)))
        )
    end)

    it("is named if it is too low", function()
        for _, limit in ipairs { 12, 20, 32, 48 } do
            local result = support.run(("ulimit -n %d; %s"):format(limit, p3l_line(WIDE)))
            assert.equal(1, result.status, result.stderr)
            support.contains(result.stderr, "ulimit -n")
        end
    end)
end)

describe("a full disk", function()
    it_with_mounts("fails p3l.write with the cause, and leaves no file", function()
        local result = with_private_mounts(([[
            mkdir disk; mount -t tmpfs -o size=64k none disk
            (%s) || echo status $?
            ls -A disk
        ]]):format(p3l_line [[
            pardo(startstop(p3l.range(1, math.huge), p3l.write "disk/out", farm(tostring, 2)))
        ]]))
        assert.equal("status 1\n", result.stdout)
        support.contains(result.stderr, "disk/out", "No space left on device")
    end)
end)

describe("input past a limit is refused with that limit:", function()
    it("a degree", function()
        failure(function() return p3l.farm(tostring, 1e9):run { 1 } end, "4096")
        failure(function() return p3l.mapvector(tostring, 4097) { 1 } end, "4096")
    end)

    it("degrees that multiply", function()
        local e = failure(
            function() return p3l.farm(p3l.farm(tostring, 100), 100):run { 1 } end,
            "4096"
        )
        assert.equal("limit", e.kind)
    end)

    it("but the largest degree starts only the workers that it needs", function()
        assert.equal("1", p3l.farm(tostring, 4096)(1))
    end)

    it("the nesting of skeletons", function()
        local function nested(depth)
            local s = p3l.seq(tostring)
            for _ = 2, depth do
                s = p3l.farm(s, 1)
            end
            return s
        end
        assert.equal("1", nested(200)(1))
        assert.equal("limit", failure(function() return nested(100000) end, "200").kind)
    end)

    it("the nesting of a table", function()
        local function nested(depth)
            local t = {}
            for _ = 2, depth do
                t = { t }
            end
            return t
        end
        local same = p3l.seq(function(x) return x end)
        assert.same(nested(90), same(nested(90)))
        failure(function() return same(nested(1000000)) end, "limit of 1000")
    end)

    it("the size of an item", function()
        for _, options in support.modes() do
            failure(function() return p3l.seq "t_allocate"(2 ^ 32 + 1, options()) end, "4 GiB")
            failure(function() return p3l.seq "t_allocate"(2 ^ 50, options()) end, "4 GiB")
        end
    end)
end)
