-- `p3l repl`: reads Lua and commands from a terminal or a pipe.
local complete = require("p3l.complete")
local core = require("p3l.core")
local failure = require("p3l.failure")
local host = require("p3l.host")
local inspect = require("p3l.inspect")
local p3l = require("p3l")
local text = require("p3l.text")

local CHUNK = "=repl"

local GUIDE = [[
Type Lua. An expression prints its value, and `_` holds the last one. Tab completes names.
Ctrl-C stops a run, and Ctrl-D leaves.

  s = seq(function(x) return x + 1 end) .. seq(function(x) return x * x end)
  s:run(p3l.range(1, 5))

Reshaping gives a new skeleton. AT is a number from :parts, or the name of a kernel or pattern.

  s:degree(AT, N)  s:wrap(AT, N)  s:unwrap(AT)  s:fuse(AT [, LAST])  s:replace(AT, NEW)
]]

local function pack(...)
    return { n = select("#", ...), ... }
end

-- Commands. Each is given the values of the Lua expressions that follow its name.

local commands, finished = {}, false

local function command(name, operands, help, action)
    commands[#commands + 1] = { name = name, operands = operands, help = help, action = action }
end

local function on_skeleton(action)
    return function(skeleton, ...)
        skeleton = skeleton == nil and rawget(_G, "_") or skeleton
        if not core.is_skeleton(skeleton) then
            error("this command takes a skeleton, not " .. inspect.show(skeleton), 0)
        end
        return action(skeleton, ...)
    end
end

command(
    "parts",
    "S",
    "number the parts of a skeleton",
    on_skeleton(function(skeleton)
        print(skeleton:parts())
    end)
)

command(
    "graph",
    "S",
    "draw its process graph",
    on_skeleton(function(skeleton)
        print(skeleton:graph())
    end)
)

command(
    "dot",
    'S [, "FILE"]',
    "write that graph for Graphviz",
    on_skeleton(function(skeleton, path)
        if not path then
            return print(skeleton:graph("dot"))
        end
        local file = assert(io.open(path, "wb"))
        assert(file:write(skeleton:graph("dot"), "\n"))
        assert(file:close())
    end)
)

command(
    "explain",
    "S",
    "tell what the compiler did, and why",
    on_skeleton(function(skeleton)
        print((skeleton:explain():gsub("\n$", "")))
    end)
)

command("stats", "", "show where the last run's time went", function()
    print(p3l.stats() or "nothing has run yet")
end)

command(
    "optimize",
    "S",
    "reshape it from the last run's statistics",
    on_skeleton(function(skeleton)
        local better = p3l.optimize(skeleton, p3l.stats())
        print((better:explain():gsub("\n$", "")))
        return better
    end)
)

command("compare", "S1, S2, ..., SOURCE", "time shapes, and check that they agree", function(...)
    local shapes = pack(...)
    local source = table.remove(shapes, math.max(shapes.n, 1))
    shapes.n = nil
    if #shapes == 0 or core.is_skeleton(source) then
        error("give the shapes and then their input, as in :compare a, b, p3l.range(1, 1000)", 0)
    end
    print(p3l.compare(shapes, source))
end)

command("kernels", '["PLUGIN"]', "list kernels and their types", function(path)
    print(require("p3l.kernel_table")(path))
end)

command("help", "", "show this", function()
    local rows = {}
    for i, entry in ipairs(commands) do
        rows[i] = { ("  :%s %s"):format(entry.name, entry.operands), entry.help }
    end
    print(GUIDE .. "\n" .. text.columns(rows, { true, true }))
end)

command("quit", "", "leave", function()
    finished = true
end)

local function command_named(name)
    for _, entry in ipairs(commands) do
        if name ~= "" and entry.name:sub(1, #name) == name then
            return entry
        end
    end
end

-- Compiling

local entries = 0

local function is_unfinished(message)
    return message:find("<eof>'?$") ~= nil
end

-- Returns a function, or nil and a message. Entries are numbered, because a Lua stage is named by
-- its chunk and line.
local function compile(entry)
    local chunk = ("%s[%d]"):format(CHUNK, entries + 1)
    local name, operands = entry:match("^%s*:(%a[%w_]*)(.*)$")
    if name then
        local found = command_named(name)
        if not found then
            return nil, ("there is no command :%s; try :help"):format(name)
        end
        local evaluate, message = load("return " .. operands, chunk)
        return evaluate and function()
            return found.action(evaluate())
        end,
            message
    end
    local expression, expression_message = load("return " .. entry, chunk)
    if expression then
        return expression
    end
    local statement, message = load(" " .. entry, chunk) -- LuaJIT skips a first line with #
    -- `seq(f) ..` is wrong as a statement, but an expression that is still to be finished.
    return statement,
        not statement and is_unfinished(expression_message) and expression_message or message
end

-- Reading

local function history_path()
    local path = os.getenv("P3L_HISTORY")
        or os.getenv("HOME") and os.getenv("HOME") .. "/.p3l_history"
    return path ~= "" and path or nil
end

local function terminal_input()
    local names = {}
    for i, entry in ipairs(commands) do
        names[i] = entry.name
    end
    local function completer(typed)
        return complete(typed, names)
    end
    io.stderr:write("Type :help for help, and Ctrl-D to leave.\n")
    return {
        read = function(prompt)
            return host.read_line(prompt, completer)
        end,
        remember = function(entry)
            host.remember(entry, history_path())
        end,
    }
end

local function piped_input()
    local first = true
    return {
        read = function()
            local line = io.stdin:read("*l")
            if line and first then
                line, first = line:gsub("^\239\187\191", ""), false
            end
            return line and line:gsub("\r$", "")
        end,
        remember = function() end,
    }
end

local function complain(message)
    io.stdout:flush()
    io.stderr:write(message, "\n")
end

-- Returns the function of the next entry, or nil if there is none to run.
local function read_entry(input)
    local entry, compiled, message
    repeat
        local line = input.read(entry and " ..> " or "p3l> ")
        if host.stop_signal() then
            return nil
        elseif not line then
            finished = true
            break
        end
        entry = entry and entry .. "\n" .. line or line
        compiled, message = compile(entry)
    until compiled or not is_unfinished(message)
    if not entry or not entry:find("%S") then
        return nil
    end
    entries = entries + 1
    input.remember(entry)
    if not compiled then
        complain(message)
    elseif entry:find("^%s*local%s[^\n]*$") then
        complain("note: a local lasts for one entry; leave `local` out to keep the name")
    end
    return compiled
end

-- Evaluating

local function evaluate(compiled)
    local values = pack(compiled())
    if values.n > 0 then
        rawset(_G, "_", values[1])
        for i = 1, values.n do
            values[i] = type(values[i]) == "string" and values[i] or inspect.show(values[i])
        end
        print(table.concat(values, "\t"))
    end
end

---Runs until the input ends, or a signal other than Ctrl-C arrives.
return function()
    local input = host.open_editor(history_path()) and terminal_input() or piped_input()
    while host.resume() and not finished do
        local compiled = read_entry(input)
        if compiled then
            local ok, problem = host.call(evaluate, failure.capture, compiled)
            if not ok and problem.kind ~= "pipe" then
                complain(problem.text)
                collectgarbage() -- closes the readers that the entry abandoned
            end
            finished = finished or not ok and problem.kind == "pipe"
            io.stdout:flush()
        end
    end
end
