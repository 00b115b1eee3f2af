-- Sources and sinks: the forms that users write, and the few kinds that a run knows.
local arguments = require("p3l.arguments")
local core = require("p3l.core")

local check, callback = arguments.check, arguments.callback

local endpoints = {}

---@class p3l.File
---@field kind "lines"|"blocks"|"write"
---@field path string
---@field bytes? integer
---@field lines? boolean

---@class p3l.SourceTable
---@field init? fun()
---@field next fun(): any, any

---@class p3l.SinkTable
---@field init? fun()
---@field item? fun(x: any)
---@field finish? fun(err: any): any

---@alias p3l.Source any[]|p3l.Array|p3l.Range|p3l.Reader|p3l.File|p3l.SourceTable|p3l.Body
---@alias p3l.Sink p3l.File|p3l.SinkTable|p3l.Body

local File = {}

---@param file p3l.File
---@return string
function File.__tostring(file)
    return ("%s(%s)"):format(file.kind, core.preview(file.path))
end

local file_options = { lines = arguments.boolean }
local block_size = arguments.whole(1, 2 ^ 32)

---@param kind "lines"|"blocks"|"write"
---@param path string
---@param opts? {lines: boolean?}
---@return p3l.File
local function new_file(kind, path, opts)
    local file = arguments.options(kind, opts, file_options)
    file.kind, file.path = kind, check(kind, "the path", path, arguments.path)
    return setmetatable(file, File)
end

--- A source of the lines of a file, without their endings; "-" is stdin.
---@param path string
---@param ... nil
---@return p3l.File
function endpoints.lines(path, ...)
    arguments.no_more("lines", ...)
    return new_file("lines", path)
end

--- A source of blocks of a file; with `lines`, cut only at line ends.
---@param path string
---@param bytes integer
---@param opts? {lines: boolean?}
---@return p3l.File
function endpoints.blocks(path, bytes, opts)
    local file = new_file("blocks", path, opts)
    file.bytes = check("blocks", "the size in bytes", bytes, block_size)
    return file
end

--- A sink that writes a file, which takes its name only on success; "-" is stdout.
---@param path string
---@param opts? {lines: boolean?}
---@return p3l.File
function endpoints.write(path, opts)
    return new_file("write", path, opts)
end

---@param endpoint any
---@return string
function endpoints.describe(endpoint)
    return getmetatable(endpoint) == File and tostring(endpoint) or core.preview(endpoint)
end

--- The seq of a C source or sink kernel, or nil if the value is no skeleton or name.
---@param value any
---@param form "source"|"sink"
---@return p3l.Skeleton?
local function kernel_of(value, form)
    if type(value) ~= "string" and not core.is_skeleton(value) then
        return nil
    end
    local skeleton = type(value) == "string" and core.seq(value) or value
    if core.shape(skeleton).form ~= form then
        arguments.refuse("the %s %s is not a C %s kernel", form, tostring(skeleton), form)
    end
    return skeleton
end

local userdata_kinds = {
    ["p3l.array"] = "array",
    ["p3l.range"] = "range",
    ["p3l.reader"] = "reader",
    ["p3l.stream"] = "stream",
}
local source_fields = { init = callback, next = callback }
local sink_fields = { init = callback, item = callback, finish = callback }

---@param source p3l.Source
---@return string kind "function", "list", "array", "range", "reader" (of a run), "stream" (any
--- other reader), "lines", "blocks", "kernel"
---@return any source
---@return function? init
function endpoints.source(source)
    local metatable = getmetatable(source)
    if type(source) == "function" then
        return "function", source
    elseif userdata_kinds[metatable] then
        return userdata_kinds[metatable], source
    elseif metatable == File and source.kind ~= "write" then
        return source.kind, source
    elseif core.is_list(source) then
        return "list", source
    elseif type(source) == "table" and (source.next or source.init) then
        local fields = arguments.options("source", source, source_fields)
        return "function", check("source", "next", fields.next, callback), fields.init
    end
    return "kernel",
        kernel_of(source, "source") or arguments.refuse(
            "%s is not a source: give a list without holes, a packed array, a range, a reader, "
                .. "a function, {init=, next=}, p3l.lines, p3l.blocks or a C source kernel",
            endpoints.describe(source)
        )
end

local function discard() end

---@param sink p3l.Sink
---@return "function"|"file"|"kernel" kind
---@return any sink
---@return function? init
---@return function? finish
function endpoints.sink(sink)
    local is_file = getmetatable(sink) == File
    if type(sink) == "function" then
        return "function", sink
    elseif is_file and sink.kind == "write" then
        return "file", sink
    elseif type(sink) == "table" and not is_file and next(sink) ~= nil then
        local fields = arguments.options("sink", sink, sink_fields)
        return "function", fields.item or discard, fields.init, fields.finish
    end
    return "kernel",
        kernel_of(sink, "sink") or arguments.refuse(
            "%s is not a sink: give a function, {init=, item=, finish=}, p3l.write "
                .. "or a C sink kernel",
            endpoints.describe(sink)
        )
end

return endpoints
