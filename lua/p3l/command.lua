-- The subcommands of `p3l`, once lua/command has read the command line. Every other tool module is
-- loaded only when it is used.
local host = require("p3l.host")
local p3l = require("p3l")

local FAILED, WRONG_USAGE, SIGNALLED = 1, 2, 128
local SIGPIPE = 13

-- Every other option of `run` and `repl` is a setting of p3l.configure.
local OWN_OPTIONS = {
    execute = true,
    plugin = true,
    check = true,
    explain = true,
    stats = true,
    profile = true,
    trace = true,
}

local unpack = rawget(table, "unpack") or rawget(_G, "unpack")

local function complain(message)
    io.stdout:flush()
    io.stderr:write("p3l: ", message, "\n")
end

local Refusal = {}

-- Ends the command with a message alone: the fault is not in the user's code.
local function refuse(status, message)
    error(setmetatable({ status = status, text = message }, Refusal))
end

local function refuse_usage(message)
    refuse(WRONG_USAGE, message .. "\nTry 'p3l --help'.")
end

local function capture(problem)
    return getmetatable(problem) == Refusal and problem or require("p3l.failure").capture(problem)
end

local function status_of(ok, problem)
    local signal = host.stop_signal() or not ok and problem.kind == "pipe" and SIGPIPE
    if not ok and signal ~= SIGPIPE then
        complain(problem.text or tostring(problem))
    end
    return signal and SIGNALLED + signal or ok and 0 or problem.status or FAILED
end

-- Sessions: what `run` and `repl` share

local epilogues = {} -- each is told if the command was stopped, and fails it by raising an error

local function finish(status)
    while #epilogues > 0 do
        local call = host.stop_signal() and xpcall or host.call
        local later = status_of(call(table.remove(epilogues, 1), capture, status > SIGNALLED))
        status = status == 0 and later or status
    end
    return status
end

local function at_end(epilogue)
    local exit = os.exit
    if #epilogues == 0 then
        rawset(os, "exit", function(status, close)
            status = (status == nil or status == true) and 0 or status or FAILED
            return exit(finish(status), close)
        end)
    end
    epilogues[#epilogues + 1] = epilogue
end

local function configure(options)
    local settings = {}
    for name, value in pairs(options) do
        if not OWN_OPTIONS[name] then
            settings[name:gsub("-", "_")] = value
        end
    end
    local ok, problem = pcall(function()
        p3l.configure(settings)
    end)
    if type(problem) == "table" and problem.kind == "usage" then
        refuse_usage((problem.message:gsub("^configure: ", "")))
    elseif not ok then
        error(problem, 0)
    end
end

local function open_session(options, title)
    configure(options)
    for _, path in ipairs(options.plugin or {}) do
        p3l.load(path) -- from the working directory: no script is running yet
    end
    if options.explain or options.stats or options.profile or options.trace then
        at_end(require("p3l.reports")(options, title))
    end
    if options.check then
        at_end(require("p3l.check")())
    end
    rawset(_G, "p3l", p3l)
    for _, name in ipairs(p3l.globals) do
        rawset(_G, name, p3l[name])
    end
end

-- Scripts

local function read_script(path)
    local source, reason
    if path == "-" then
        source, reason = io.read("*a")
    else
        local file, message = io.open(path, "rb")
        if not file then
            return refuse(WRONG_USAGE, "cannot read " .. message)
        end
        source, reason = file:read("*a")
        file:close()
    end
    if not source then
        refuse(WRONG_USAGE, ("cannot read %s: %s"):format(path, reason))
    end
    if source:find("^\255\254") or source:find("^\254\255") then
        refuse(FAILED, path .. " is in UTF-16; save it as UTF-8")
    end
    return (source:gsub("^\239\187\191", ""):gsub("^#[^\r\n]*", ""))
end

---@return function
local function compile(source, name)
    local chunk, message = load(source, name)
    return chunk or refuse(FAILED, message) --[[@as function]]
end

local subcommands = {}

function subcommands.run(options, operands)
    local script = not options.execute
        and (table.remove(operands, 1) or refuse_usage("run needs a script, or -e CODE"))
    local chunk = script
            and compile(read_script(script), script == "-" and "=stdin" or "@" .. script)
        or compile(options.execute, "=(command line)")
    open_session(options, script or "p3l run -e")

    local folder = script and script:match("^(.*/)")
    if folder then
        package.path = ("%s?.lua;%s?/init.lua;%s"):format(folder, folder, package.path)
    end
    operands[0] = script or "-e"
    rawset(_G, "arg", operands)
    chunk(unpack(operands))
end

function subcommands.repl(options, operands)
    if operands[1] then
        refuse_usage(("repl takes no script; at its prompt, use dofile %q"):format(operands[1]))
    end
    open_session(options, "p3l repl")
    return require("p3l.repl")
end

function subcommands.build(options, sources)
    if not sources[1] then
        refuse_usage("build needs a C file")
    end
    local output = options.output or sources[1]:match("[^/]*$"):gsub("%.[^.]*$", "") .. ".so"
    p3l.build(sources, output, options.flags or {})
end

function subcommands.kernels(_, operands)
    if operands[2] then
        refuse_usage("kernels takes at most one plugin")
    end
    print(require("p3l.kernel_table")(operands[1]))
end

---@param name string
---@param options table<string, any> by their long names
---@param operands string[]
---@return integer status
return function(name, options, operands)
    local ok, result = host.call(subcommands[name], capture, options, operands)
    if ok and result then
        result() -- the REPL, which makes interruptible calls of its own
    end
    return finish(status_of(ok, result))
end
