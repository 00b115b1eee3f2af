-- FFI pointers into packed arrays.
local support = require "support"
local p3l = require "p3l"

if not support.luajit then
    describe("a:ptr()", function()
        it("says that it needs LuaJIT", function()
            support.failure(function() return p3l.array("u8", 1):ptr() end, "LuaJIT")
        end)
    end)
    return
end

describe("a:ptr()", function()
    for _, element in ipairs { "u8", "i32", "i64", "f32", "f64" } do
        it("points at the elements of an array of " .. element .. ", not at a copy", function()
            local array = p3l.array(element, { 1, 2, 3 })
            local pointer = array:ptr()
            pointer[0], array[3] = 7, 9
            assert.same({ 7, 2, 9 }, { array[1], tonumber(pointer[1]), tonumber(pointer[2]) })
        end)
    end

    it("keeps its array alive", function()
        local arrays = { p3l.array("f64", { 5 }) }
        local pointer = arrays[1]:ptr()
        setmetatable(arrays, { __mode = "v" })
        collectgarbage()
        collectgarbage()
        assert.is_not_nil(arrays[1])
        assert.equal(5, pointer[0])
    end)

    it("cannot write to a shared array", function()
        local pointer = p3l.share(p3l.array("i32", { 1 })):ptr()
        assert.has_error(function() pointer[0] = 2 end)
        assert.equal(1, pointer[0])
    end)

    for mode, options in support.modes() do
        -- Large arrays travel by another path than small ones.
        for _, length in ipairs { 4, 2 ^ 18 } do
            local case = (" (%d elements, %s)"):format(length, mode)

            it("changes no item that the source has handed over" .. case, function()
                local array, drawn = p3l.array("f64", length), 0
                local pointer = array:ptr()
                local function source()
                    drawn = drawn + 1
                    pointer[0] = drawn
                    return drawn <= 4 and array or nil
                end
                local first = p3l.farm(function(item) return item:ptr()[0] end, 2)
                assert.same({ 1, 2, 3, 4 }, first:run(source, options()))
            end)

            it("changes no result that a kernel has handed over" .. case, function()
                local buffer = p3l.array("f64", length)
                local fill = p3l.seq(function(x)
                    buffer:ptr()[0] = x
                    return buffer
                end)
                local first = p3l.seq(function(item) return item[1] end)
                assert.same({ 1, 2, 3, 4 }, (fill .. first):run(p3l.range(1, 4), options()))
            end)

            it("lets a kernel change its own item, and not the caller's" .. case, function()
                local array = p3l.array("f64", length)
                local mark = p3l.seq(function(item)
                    item:ptr()[0] = 1
                    return item
                end)
                local result = mark(array, options())
                local pointer = result:ptr()
                assert.same({ 0, 1 }, { array[1], pointer[0] })
                pointer[0] = 2
                assert.equal(2, result[1])
            end)
        end
    end
end)
