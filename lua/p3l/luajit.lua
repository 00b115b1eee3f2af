-- What the binding can do on LuaJIT only through the FFI and jit.util. Lua 5.4 never loads this.
local bit = require("bit")
local ffi = require("ffi")
local util = require("jit.util")

local luajit = {}

local int64, uint64 = ffi.typeof("int64_t"), ffi.typeof("uint64_t")
local int64_pointer = ffi.typeof("const int64_t *")

---@param bytes string the integer in the host's byte order
---@return any integer
function luajit.box(bytes)
    return ffi.cast(int64_pointer, bytes)[0]
end

---@param value any
---@return boolean
function luajit.is_boxed(value)
    return ffi.istype(int64, value) or (ffi.istype(uint64, value) and int64(value) >= 0)
end

local pointers, constant_pointers = {}, {}
local c_types = { u8 = "uint8_t", i32 = "int32_t", i64 = "int64_t", f32 = "float", f64 = "double" }
for name, c_type in pairs(c_types) do
    pointers[name] = ffi.typeof(c_type .. " *")
    constant_pointers[name] = ffi.typeof("const " .. c_type .. " *")
end

-- Each pointer keeps its array alive.
local owners = setmetatable({}, { __mode = "k" }) -- luacheck: ignore 241

---@param array p3l.Array
---@param address lightuserdata
---@param read_only boolean
---@return any pointer
function luajit.pointer(array, address, read_only)
    local pointer = ffi.cast((read_only and constant_pointers or pointers)[array:type()], address)
    owners[pointer] = array
    return pointer
end

local GET_GLOBAL = bit.band(util.funcbc(function()
    return _G
end, 1), 0xff)

---@param prototype any
---@param names string[]
---@return boolean takes_hold
local function scan(prototype, names)
    local info = util.funcinfo(prototype)
    local holds_here, holds_inside = false, false
    for pc = 1, info.bytecodes - 1 do
        local instruction = util.funcbc(prototype, pc)
        if bit.band(instruction, 0xff) == GET_GLOBAL then
            local name = util.funck(prototype, -1 - bit.rshift(instruction, 16))
            names[#names + 1] = name
            holds_here = holds_here or name == "_G"
        end
    end
    for i = 1, info.gcconsts do
        local constant = util.funck(prototype, -i)
        if type(constant) == "proto" then
            holds_inside = scan(constant, names) or holds_inside
        elseif holds_here and type(constant) == "string" then
            names[#names + 1] = constant
        end
    end
    return holds_here or holds_inside
end

--- The globals that a function reads; every string that it mentions, if it takes hold of `_G`.
---@param f function
---@return string[] names
---@return boolean takes_hold
function luajit.globals_read(f)
    local names = {}
    return names, scan(f, names)
end

return luajit
