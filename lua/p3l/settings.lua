-- The defaults of later runs, and the plugins that the engine has loaded.
local arguments = require("p3l.arguments")
local core = require("p3l.core")

local check = arguments.check

local settings = {}

---@class p3l.Settings
---@field workers? integer|false the default degree
---@field stack? integer|false bytes of C stack for kernels
---@field bind? boolean pin each worker to a CPU
---@field hosts? string|string[]|false
---@field hostfile? string|false
---@field launcher? "local"|"ssh"|"slurm"|"mpi"|false
---@field ssh? string|false
---@field remote_p3l? string|false
---@field interface? string|false
---@field ports? string|false
---@field ticket? string|false
---@field join_timeout? number|false
---@field host_timeout? number|false
---@field sequential? boolean
---@field seed? integer|false
---@field base? string|false the folder where the relative paths of plugins start
---@field on_start? false|fun(skeleton: p3l.Skeleton, explain: fun(): string)
---@field on_end? false|fun(stats: p3l.Stats, err: any)
---@field on_span? boolean record `stats.spans`

---@class p3l.KernelInfo
---@field name string
---@field plugin string
---@field form string
---@field signature string
---@field params? string

---@type p3l.Settings
settings.current = {}
settings.in_process = false

local host_list = arguments.list_of(arguments.text, "a list of hosts", 1, math.huge)

-- A change to one of these takes a new engine.
local engine_rules = {
    workers = arguments.degree,
    stack = arguments.whole(65536, 2 ^ 40),
    bind = arguments.boolean,
    hosts = {
        wanted = "a string or a list of strings",
        test = function(value)
            return arguments.text.test(value) or host_list.test(value)
        end,
    },
    hostfile = arguments.path,
    launcher = arguments.text,
    ssh = arguments.text,
    remote_p3l = arguments.path,
    interface = arguments.text,
    ports = arguments.text,
    ticket = arguments.path,
    join_timeout = arguments.seconds,
    host_timeout = arguments.seconds,
}

local run_rules = {
    sequential = arguments.boolean,
    seed = arguments.integer,
    base = arguments.path,
    on_start = arguments.callback,
    on_end = arguments.callback,
    on_span = arguments.boolean,
}

local rules = {}
for _, group in ipairs({ engine_rules, run_rules }) do
    for name, rule in pairs(group) do
        rules[name] = {
            wanted = rule.wanted,
            test = function(value)
                return value == false or rule.test(value)
            end,
        }
    end
end

---@param wanted p3l.Settings
---@return boolean
local function needs_new_engine(wanted)
    for name in pairs(engine_rules) do
        if (wanted[name] or false) ~= (settings.current[name] or false) then
            return true
        end
    end
    return false
end

---@type {path: string, flags: string?}[] in the order of their latest load
local plugins = {}

--- Changes the defaults of later runs; `false` restores one.
---@param changes? p3l.Settings
---@return p3l.Settings current
function settings.configure(changes)
    local merged = arguments.options("configure", changes, rules)
    for name, value in pairs(settings.current) do
        if merged[name] == nil then
            merged[name] = value
        end
    end
    if type(merged.hosts) == "table" then
        merged.hosts = table.concat(merged.hosts --[=[@as string[]]=], ",")
    end
    local replaced = needs_new_engine(merged)
    if replaced then
        core.replace_engine(merged)
    end
    settings.current = merged
    for _, plugin in ipairs(replaced and plugins or {}) do
        core.load(plugin.path, plugin.flags)
    end
    return arguments.options("configure", merged, rules)
end

local library = debug.getinfo(1, "S").source:match("^.*/")
core.set_library(library)

--- The folder of the nearest caller that is a file outside the library.
---@return string?
local function callers_folder()
    for level = 2, math.huge do
        local frame = debug.getinfo(level, "S")
        if not frame then
            return nil
        end
        local source = frame.source
        if source:sub(1, 1) == "@" and not (library and source:sub(1, #library) == library) then
            return source:match("^@(.*)/")
        end
    end
end

---@param caller string
---@param path string
---@return string
local function resolve(caller, path)
    check(caller, "the path", path, arguments.path)
    local base = path:sub(1, 1) ~= "/" and (settings.current.base or callers_folder())
    return base and base .. "/" .. path or path
end

local load_options = { flags = arguments.text }

--- Registers the kernels of a plugin, or of a C file, which it compiles.
---@param path string
---@param opts? {flags: string?}
function settings.load(path, opts)
    local plugin = arguments.options("load", opts, load_options)
    plugin.path = resolve("load", path)
    core.load(plugin.path, plugin.flags)
    for i = #plugins, 1, -1 do
        if plugins[i].path == plugin.path then
            table.remove(plugins, i)
        end
    end
    plugins[#plugins + 1] = plugin
end

--- The kernels of one plugin, or of all that are loaded or bundled.
---@param path? string
---@return p3l.KernelInfo[]
function settings.kernels(path)
    return core.kernels(path ~= nil and resolve("kernels", path) or nil)
end

local file_list = arguments.list_of(arguments.path, "a list of file names", 1, math.huge)
local flag_list = arguments.list_of(arguments.text, "a list of strings", 0, math.huge)

--- Compiles C files into a plugin.
---@param sources string[]
---@param output string
---@param flags? string[]
function settings.build(sources, output, flags)
    core.build(
        check("build", "the sources", sources, file_list),
        check("build", "the output", output, arguments.path),
        check("build", "the flags", flags or {}, flag_list)
    )
end

return settings
