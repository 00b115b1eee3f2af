-- What every spec shares: scratch folders, commands with a deadline, and fixture plugins.
-- Requiring it also checks the VM and gives each test a deadline.
local lfs = require "lfs"
local system = require "system"

-- busted forgets modules between files, but there must be one watchdog and one scratch root.
local registry = debug.getregistry()
if registry["p3l.spec.support"] then
    return registry["p3l.spec.support"]
end

local support = {}

local TEST_DEADLINE = tonumber(os.getenv "P3L_DEADLINE" or 60) -- seconds; raise it under a debugger
local COMMAND_DEADLINE = TEST_DEADLINE / 2

local function absolute(path)
    return path:sub(1, 1) == "/" and path or lfs.currentdir() .. "/" .. path
end

support.prefix = absolute(assert(os.getenv "P3L_PREFIX", "set P3L_PREFIX, or use `make test`"))
support.command = support.prefix .. "/bin/p3l"
support.fixtures = absolute(debug.getinfo(1, "S").source:match "^@(.-)support%.lua$" .. "fixtures")
support.root = support.fixtures:match "^(.*)/tests/spec/fixtures$"
support.luajit = rawget(_G, "jit") ~= nil
support.lua = support.luajit and "luajit" or "lua5.4"
support.clock = system.monotime
support.sleep = system.sleep

-- Files

function support.exists(path)
    return lfs.symlinkattributes(path) ~= nil
end

-- Plain `busted` runs under whatever `lua` is, which is often 5.1.
local module = ("%s/lib/lua/%s/p3l/core.so"):format(support.prefix, _VERSION:match "%d%.%d")
if not (support.luajit or _VERSION == "Lua 5.4") or not support.exists(module) then
    error(
        ("%s was not built for %s: give busted --lua=lua5.4 or --lua=luajit"):format(
            support.prefix,
            support.luajit and "LuaJIT" or _VERSION
        )
    )
end

local function read_if_present(path)
    local file = io.open(path, "rb")
    if not file then
        return nil
    end
    local text = file:read "*a"
    file:close()
    return text
end

function support.read(path)
    return read_if_present(path) or error("cannot read " .. path, 2)
end

-- Returns the path.
function support.write(path, text)
    local file = assert(io.open(path, "wb"))
    assert(file:write(text))
    assert(file:close())
    return path
end

-- The sorted names in a folder.
function support.list(folder)
    local names = {}
    for name in lfs.dir(folder) do
        if name ~= "." and name ~= ".." then
            names[#names + 1] = name
        end
    end
    table.sort(names)
    return names
end

function support.lines(text)
    local lines = {}
    for line in text:gsub("[^\n]$", "%0\n"):gmatch "(.-)\n" do
        lines[#lines + 1] = line
    end
    return lines
end

-- One shell word.
function support.quote(word)
    return "'" .. tostring(word):gsub("'", "'\\''") .. "'"
end

local function shell_words(words)
    local quoted = {}
    for i, word in ipairs(words) do
        quoted[i] = support.quote(word)
    end
    return table.concat(quoted, " ")
end

local mktemp = assert(io.popen "mktemp -d -t p3l-spec.XXXXXX")
local scratch_root = assert(mktemp:read "*l")
mktemp:close()
local scratch_count = 0

-- A new empty folder, which is removed when busted exits.
function support.scratch()
    scratch_count = scratch_count + 1
    local folder = scratch_root .. "/" .. scratch_count
    assert(lfs.mkdir(folder))
    return folder
end

-- Waiting

-- Returns the first true value of `condition`; raises if there is none in time.
function support.wait_until(condition, what, seconds)
    local deadline, pause = support.clock() + (seconds or COMMAND_DEADLINE), 0.001
    while true do
        local late = support.clock() > deadline
        local value = condition()
        if value then
            return value
        elseif late then
            error("gave up waiting for " .. (what or "a condition"), 2)
        end
        support.sleep(pause)
        pause = math.min(pause * 1.3, 0.01)
    end
end

-- Returns the value of `measure` once it has stayed the same for a tenth of a second.
function support.wait_until_steady(measure)
    return support.wait_until(function()
        local before = measure()
        support.sleep(0.1)
        return measure() == before and before
    end, "a steady value", 10)
end

-- Processes

support.pid = tonumber(support.read("/proc/self/stat"):match "^%d+")

-- A file of /proc/PID, or nil once the process has gone.
function support.proc(pid, name)
    return read_if_present(("/proc/%d/%s"):format(pid, name))
end

function support.alive(pid)
    local state = (support.proc(pid, "stat") or ""):match ".*%) (%a)"
    return state ~= nil and state ~= "Z" and state ~= "X"
end

-- `signal` is a name such as "KILL"; `pids` is one process id or a list.
function support.kill(pids, signal)
    pids = type(pids) == "table" and pids or { pids }
    for i = 1, #pids do
        assert(pids[i] > 1, "not the id of one process")
    end
    os.execute(("kill -s %s %s 2>/dev/null"):format(signal, table.concat(pids, " ")))
end

local Job = {}
Job.__index = Job
local unfinished = {}

local function absolute_search_path(path) return (path:gsub("[^;]+", absolute)) end

-- Starts a list of words, or a line of shell, and returns a job whose `pid` is that command's.
-- Options: cwd (default: a new scratch folder), env (false unsets a name), deadline in seconds,
-- and stdin (text, or true for a pipe that job:write feeds).
function support.start(command, options)
    options = options or {}
    local folder = support.scratch()
    local job = setmetatable({ folder = folder, cwd = options.cwd or support.scratch() }, Job)
    job.deadline = options.deadline or COMMAND_DEADLINE
    job.line = shell_words(type(command) == "table" and command or { "sh", "-c", command })

    local env = {
        P3L_SPEC_JOB = folder, -- marks every descendant, whatever session it moves to
        XDG_CACHE_HOME = scratch_root .. "/cache",
        LUA_PATH = absolute_search_path(package.path),
        LUA_CPATH = absolute_search_path(package.cpath),
    }
    for name, value in pairs(options.env or {}) do
        env[name] = value
    end
    -- A shell starts background commands with SIGINT ignored.
    local launcher = { "env", "--default-signal" }
    for name, value in pairs(env) do
        if value then
            launcher[#launcher + 1] = name .. "=" .. value
        else
            table.insert(launcher, 2, "--unset=" .. name)
        end
    end

    if options.stdin == true then
        os.execute("mkfifo " .. support.quote(folder .. "/stdin"))
    else
        support.write(folder .. "/stdin", options.stdin or "")
    end
    local shell = assert(io.popen(([[
        job=%s; cd %s || exit
        { %s %s <"$job/stdin" >"$job/stdout" 2>"$job/stderr" &
          echo $!; exec >/dev/null; wait $!; echo $? >"$job/status"; } 2>/dev/null &
    ]]):format(support.quote(folder), support.quote(job.cwd), shell_words(launcher), job.line)))
    job.pid = tonumber(shell:read "*l") or error("cannot start " .. job.line, 2)
    shell:close()
    if options.stdin == true then
        job.input = assert(io.open(folder .. "/stdin", "r+b")) -- read too, to get no SIGPIPE
        -- A FIFO forgets what was written if it is closed before the command has opened it.
        support.wait_until(function() return support.exists(folder .. "/stdout") end, "its start")
    end
    unfinished[job] = true
    return job
end

function Job:write(text)
    assert(self.input:write(text))
    assert(self.input:flush())
end

function Job:close_input()
    if self.input then
        self.input:close()
        self.input = nil
    end
end

-- What it has printed so far.
function Job:stdout()
    return read_if_present(self.folder .. "/stdout") or ""
end

function Job:stderr()
    return read_if_present(self.folder .. "/stderr") or ""
end

-- The exit status as a shell gives it, or nil while it runs.
function Job:status()
    return tonumber(read_if_present(self.folder .. "/status") or "")
end

function Job:signal(name)
    support.kill(self.pid, name)
end

-- The ids of the command and all its descendants that are alive, orphans included.
function Job:processes()
    local pids, mark = {}, "P3L_SPEC_JOB=" .. self.folder .. "\0"
    for name in lfs.dir "/proc" do
        local pid = tonumber(name)
        if pid and (support.proc(pid, "environ") or ""):find(mark, 1, true) then
            pids[#pids + 1] = pid
        end
    end
    return pids
end

function Job:kill()
    self:close_input()
    support.kill(self:processes(), "KILL")
    unfinished[self] = nil
end

-- As support.wait_until, but gives up when the command exits, and then shows what it printed.
function Job:wait_until(condition, what)
    local ok, value = pcall(support.wait_until, function()
        local exited = self:status()
        return condition() or exited and error(("exit status %d before %s"):format(exited, what))
    end, what, self.deadline)
    if not ok then
        self:kill()
        error(
            ("%s\ncommand: %s\nstdout: %s\nstderr: %s"):format(
                value,
                self.line,
                self:stdout():sub(-2000),
                self:stderr():sub(-4000)
            ),
            2
        )
    end
    return value
end

-- Waits until stdout matches a pattern, and returns the match or its first capture.
function Job:expect(pattern)
    return self:wait_until(function() return self:stdout():match(pattern) end, "output " .. pattern)
end

-- Returns { status =, stdout =, stderr =, cwd = }. Raises after the deadline.
function Job:wait()
    local status = self:wait_until(function() return self:status() end, "its exit")
    return { status = status, stdout = self:stdout(), stderr = self:stderr(), cwd = self.cwd }
end

-- Runs a command to its end; see support.start and Job:wait.
function support.run(command, options)
    local job = support.start(command, options)
    local result = job:wait()
    unfinished[job] = nil
    return result
end

local function p3l_words(arguments)
    local words = { support.command }
    for i, word in ipairs(arguments) do
        words[i + 1] = word
    end
    return words
end

-- support.p3l({ "run", "-e", "print(1)" } [, options])
function support.p3l(arguments, options)
    return support.run(p3l_words(arguments), options)
end

function support.start_p3l(arguments, options)
    return support.start(p3l_words(arguments), options)
end

-- Returns the stdout of a result whose status is 0; raises with its stderr otherwise.
function support.output(result)
    if result.status ~= 0 then
        error(("exit status %d: %s"):format(result.status, result.stderr), 2)
    end
    return result.stdout
end

-- Plugins

local plugins = {}

-- The path of fixtures/NAME.c compiled as a user would, once for all specs.
function support.plugin(name)
    if not plugins[name] then
        local path = ("%s/%s.so"):format(support.scratch(), name)
        support.output(support.run {
            "cc",
            "-Og",
            "-g",
            "-ffp-contract=off",
            "-shared",
            "-fPIC",
            "-I" .. support.prefix .. "/include",
            ("%s/%s.c"):format(support.fixtures, name),
            "-o",
            path,
        })
        plugins[name] = path
    end
    return plugins[name]
end

-- Registers the kernels of the named fixtures in this process, and returns the p3l module.
function support.load(...)
    local p3l = require "p3l"
    for _, name in ipairs { ... } do
        p3l.load(support.plugin(name))
    end
    return p3l
end

-- Runs

-- for mode, options in support.modes(): options(extra) gives that mode's options for a run.
function support.modes()
    return coroutine.wrap(function()
        for _, mode in ipairs { "parallel", "sequential" } do
            coroutine.yield(mode, function(extra)
                local options = { sequential = mode == "sequential" }
                for name, value in pairs(extra or {}) do
                    options[name] = value
                end
                return options
            end)
        end
    end)
end

-- { f(1), ..., f(count) }, or { 1, ..., count }.
function support.tabulate(count, f)
    local list = {}
    for i = 1, count do
        list[i] = i
        if f then
            list[i] = f(i)
        end
    end
    return list
end

-- A packed array as a list.
function support.elements(array)
    return support.tabulate(#array, function(i) return array[i] end)
end

function support.count_distinct(list)
    local seen, count = {}, 0
    for _, value in ipairs(list) do
        count = count + (seen[value] and 0 or 1)
        seen[value] = true
    end
    return count
end

-- Reads a reader to its end: returns its items, and the error that ended it, if any.
function support.drain(reader)
    local items = {}
    local _, failure = pcall(function()
        for item in reader do
            items[#items + 1] = item
        end
    end)
    return items, failure
end

-- Assertions

-- Raises unless `text` contains each further argument.
function support.contains(text, ...)
    for _, part in ipairs { ... } do
        if not tostring(text):find(part, 1, true) then
            error(("expected %q in: %s"):format(part, tostring(text)), 2)
        end
    end
end

-- Returns the error that `action` must raise, whose text must contain each further argument.
function support.failure(action, ...)
    local ok, failure = pcall(action)
    if ok then
        error("expected an error, but got " .. tostring(failure), 2)
    end
    support.contains(failure, ...)
    return failure
end

-- Deadlines

-- Gives the current test `seconds` from now. The watchdog then interrupts, or kills, busted.
function support.deadline(seconds)
    local order = ("%f %s\n"):format(support.clock() + seconds, support.test_name or "a spec")
    os.rename(support.write(scratch_root .. "/order", order), scratch_root .. "/deadline")
end

local function watch_tests()
    local busted = require "busted"
    os.execute(shell_words {
        support.lua,
        support.fixtures .. "/watchdog.lua",
        support.pid,
        scratch_root,
    } .. " </dev/null >/dev/null &")
    support.deadline(TEST_DEADLINE)
    busted.subscribe({ "test", "start" }, function(test)
        support.test_name = test.name
        support.deadline(TEST_DEADLINE)
        return nil, true
    end)
    busted.subscribe({ "test", "end" }, function()
        for job in pairs(unfinished) do
            job:kill()
        end
        collectgarbage() -- closes the readers that a failed test left open
        return nil, true
    end)
end

watch_tests()
registry["p3l.spec.support"] = support
return support
