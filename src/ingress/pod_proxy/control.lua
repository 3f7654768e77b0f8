-- Counts the requests of each route, and applies the operator's orders.

-- The limit lifts itself this many seconds after the operator last confirmed it.
local ORDERS_LIFETIME = 55
-- HAProxy does not empty a queue when maxconn becomes 0, so this number stands for no limit.
local UNLIMITED = 1000000
local MOST_FOUND_ROUTES = 16
local MOST_METHODS = 256
-- A route or a gRPC method is forgotten after this many seconds, to make room or to be judged again.
local MEMORY = 600
-- A gRPC call is a stream if it stays open this many milliseconds after its headers, or in all.
local STREAM_AFTER_HEADERS, STREAM_IN_ALL = 1000, 60000
-- UNKNOWN, DEADLINE_EXCEEDED, INTERNAL and UNAVAILABLE.
local GRPC_FAILURES = { ["2"] = true, ["4"] = true, ["13"] = true, ["14"] = true }

local orders = { limit = 0, queue = "500", objective = math.huge, listed = {}, spared = {}, at = 0 }
-- The counters of each route by its name, and how many routes the policy does not list.
local routes, found_routes = {}, 0
-- For each gRPC method that has been seen to end, when it last did, and when it last was a stream.
local methods, known_methods = {}, 0
-- The names of the limited backends that have had a request since they were last seen idle.
local in_use = {}

local function now()
  return core.now().sec
end

local function counters_of(name)
  if not routes[name] then
    routes[name] = { arrived = 0, ended = 0, served = 0, rejected = 0, late = 0, total = 0, queued = 0, at = now() }
  end
  return routes[name]
end

-- The policy's longest path that is a prefix of `path`, by whole segments.
local function listed_route(path)
  local best
  for prefix in pairs(orders.listed) do
    local is_prefix = path:sub(1, #prefix) == prefix
      and (#path == #prefix or prefix:sub(-1) == "/" or path:sub(#prefix + 1, #prefix + 1) == "/")
    if is_prefix and (not best or #prefix > #best) then
      best = prefix
    end
  end
  return best
end

-- The first segment that is a word, after any "api" and "v1". Identifiers and tokens are no words.
local function first_word(path)
  local stem = ""
  for segment in path:gmatch("/([^/]*)") do
    if #stem < 8 and (segment == "api" or segment:match("^v%d%d?$")) then
      stem = stem .. "/" .. segment
    elseif #segment <= 24 and segment:match("^%a[%l_-]*$") then
      return stem .. "/" .. segment
    else
      break
    end
  end
  return "/"
end

-- The route that a request is counted in. `name` is the route that the request would have by itself.
local function counted_route(name)
  return (routes[name] or orders.listed[name]) and name or "/"
end

local function set_maxconn(backend, number)
  core.backends[backend].servers.application:set_maxconn(tostring(math.max(1, math.floor(number))))
end

-- Gives the limit to the backends in use, in proportion to their requests. Several are in use while the
-- queue's time-out changes, and where callers speak both HTTP/1 and HTTP/2.
local function share_limit()
  local requests, all = {}, 0
  for name in pairs(in_use) do
    local open = core.backends[name]:get_stats().scur
    requests[name], all = open, all + open
  end
  for name, open in pairs(requests) do
    local share = all > orders.limit and orders.limit * open / all or orders.limit - (all - open)
    set_maxconn(name, orders.limit > 0 and share or UNLIMITED)
    in_use[name] = open > 0 or nil
  end
end

core.register_action("route", { "http-req" }, function(txn)
  local path, version = txn.sf:path(), txn.sf:req_ver() == "2.0" and "2" or "1"
  local method = txn.sf:req_fhdr("content-type"):match("^application/grpc")
    and #path <= 200 and path:match("^/[%w_.]+/[%w_]+$")
  local name = listed_route(path) or method or first_word(path)
  local kind = method or "request"
  -- Some clients offer an upgrade to HTTP/2 with every ordinary request.
  local upgrade = txn.sf:req_fhdr("upgrade")
  if (upgrade ~= "" and upgrade ~= "h2c") or txn.sf:req_fhdr("accept"):find("text/event-stream", 1, true) then
    kind = "stream"
  end
  -- No header shows that a gRPC call streams, so a method is limited only once its calls have ended quickly.
  local is_unary = method and methods[method] and now() - methods[method].streamed_at > MEMORY
  local backend = "direct-" .. version
  if kind == "request" or is_unary then
    local counted = counted_route(name)
    local counters = counters_of(counted)
    counters.arrived = counters.arrived + 1
    -- While there is room for it, a route that this pod has yet to find is not treated as "/".
    if not (orders.spared[name] or (orders.spared[counted] and found_routes >= MOST_FOUND_ROUTES)) then
      backend = "queue-" .. orders.queue .. "-" .. version
      if not in_use[backend] then
        in_use[backend] = true
        set_maxconn(backend, orders.limit > 0 and orders.limit or UNLIMITED)
      end
    end
  end
  txn:set_var("txn.kind", kind)
  txn:set_var("txn.route", name)
  txn:set_var("txn.backend", backend)
  txn:set_var("txn.class", orders.listed[name] and orders.listed[name].class or 0)
end)

-- Notes how a gRPC call ended, and returns whether the method's calls are counted.
local function note_call(method, is_stream, has_succeeded)
  if not methods[method] then
    if not (is_stream or has_succeeded) or known_methods >= MOST_METHODS then
      return false
    end
    methods[method], known_methods = { streamed_at = 0 }, known_methods + 1
  end
  if is_stream then
    methods[method].streamed_at = now()
  end
  return now() - methods[method].streamed_at > MEMORY
end

-- A path becomes a route of its own once the application has answered it with success.
local function find_route(name)
  if found_routes >= MOST_FOUND_ROUTES then
    for old, counters in pairs(routes) do
      if counters.is_found and now() - counters.at > MEMORY then
        routes[old], found_routes = nil, found_routes - 1
      end
    end
  end
  if found_routes < MOST_FOUND_ROUTES then
    counters_of(name).is_found, found_routes = true, found_routes + 1
  end
end

local function count(line)
  local status, ending, queued, answered, total, grpc_status, kind, name =
    line:match("^(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (/[^\n]*)")
  if not name or kind == "stream" then
    return
  end
  status, queued, answered, total = tonumber(status), math.max(0, tonumber(queued)), tonumber(answered), tonumber(total)
  -- A request's latency ends with the headers of its answer, so that a download is not a slow request.
  local latency = answered >= 0 and queued + answered or math.max(total, queued)
  local has_succeeded = answered >= 0 and status < 400 and (grpc_status == "-" or grpc_status == "0")
  if kind ~= "request" then
    -- A method that has ended quickly before is blocked, and does not stream, when it takes long to answer.
    local was_quick = methods[kind] and methods[kind].streamed_at == 0
    local is_stream = total - latency > STREAM_AFTER_HEADERS or (total > STREAM_IN_ALL and not was_quick)
    if not note_call(kind, is_stream, has_succeeded) then
      return
    end
  end
  local counted = counted_route(name)
  local counters = counters_of(counted)
  counters.at = now()
  if ending == "sQ" then
    counters.rejected = counters.rejected + 1
    return
  end
  counters.ended, counters.total, counters.queued = counters.ended + 1, counters.total + latency, counters.queued + queued
  if answered >= 0 and status < 500 and not GRPC_FAILURES[grpc_status] then
    counters.served = counters.served + 1
  end
  if latency > (orders.listed[counted] or orders).objective then
    counters.late = counters.late + 1
  end
  if counted ~= name and has_succeeded then
    find_route(name)
  end
end

core.register_service("count", "tcp", function(applet)
  for line in function() return applet:getline() end do
    if line == "" then
      return
    end
    count(line)
  end
end)

local function is_operator(address)
  for _, server in pairs(core.backends.operator.servers) do
    local known = server:get_addr():match("^%[?(.-)%]?:1$")
    if known == address:gsub("^::ffff:", "") and not server:get_stats().status:find("MAINT") then
      return true
    end
  end
  return false
end

-- The first line is "LIMIT QUEUE_MS OBJECTIVE_MS". Others are "route CLASS OBJECTIVE_MS PATH" and "spare ROUTE".
-- A policy that only observes sends "-" for the first two numbers, and yields to a policy that gives orders.
local function obey(text)
  local limit, queue, objective = text:match("^(%S+) (%S+) (%d+)\n")
  local at = now()
  if limit == "-" and at - orders.at <= ORDERS_LIFETIME then
    return true
  elseif limit == "-" then
    limit, queue, at = "0", orders.queue, 0
  elseif not (tonumber(limit) and core.backends["queue-" .. queue .. "-1"]) then
    return false
  end
  orders = { limit = tonumber(limit), queue = queue, objective = tonumber(objective), listed = {}, spared = {}, at = at }
  for class, own, path in text:gmatch("\nroute (%-?%d) (%d+) (%S+)") do
    orders.listed[path] = { class = tonumber(class), objective = tonumber(own) }
  end
  for name in text:gmatch("\nspare (%S+)") do
    orders.spared[name] = true
  end
  for name, counters in pairs(routes) do
    if not (counters.is_found or orders.listed[name] or name == "/") and now() - counters.at > ORDERS_LIFETIME then
      routes[name] = nil
    end
  end
  share_limit()
  return true
end

local function report(is_refused)
  local entries, spared = {}, {}
  for name, route in pairs(routes) do
    entries[#entries + 1] = string.format(
      '%q:{"arrived":%d,"ended":%d,"served":%d,"rejected":%d,"late":%d,"totalMs":%d,"queuedMs":%d}',
      name, route.arrived, route.ended, route.served, route.rejected, route.late, route.total, route.queued)
  end
  for name in pairs(orders.spared) do
    spared[#spared + 1] = string.format("%q", name)
  end
  return string.format('{"refused":%s,"limit":%d,"queueMs":%s,"spared":[%s],"routes":{%s}}\n',
    is_refused, orders.limit, orders.queue, table.concat(spared, ","), table.concat(entries, ","))
end

-- Anyone may read the report. A PUT from the operator also changes the orders.
core.register_service("control", "http", function(applet)
  local is_refused = applet.method == "PUT" and not (is_operator(applet.sf:src()) and obey(applet:receive()))
  local body = report(is_refused)
  applet:set_status(200)
  applet:add_header("content-type", "application/json")
  applet:add_header("content-length", #body)
  applet:start_response()
  applet:send(body)
end)

core.register_task(function()
  while true do
    core.msleep(orders.limit > 0 and 100 or 1000)
    if orders.limit > 0 and now() - orders.at > ORDERS_LIFETIME then
      orders.limit, orders.spared = 0, {}
    end
    share_limit()
  end
end)

-- A worker of HAProxy 3.2 that is stopping leaves the ring's connection open, and would wait for it until killed.
core.register_task(function()
  while core.get_info().Stopping == 0 or core.frontends.traffic:get_stats().scur > 0 do
    core.msleep(1000)
  end
  os.exit(0)
end)
