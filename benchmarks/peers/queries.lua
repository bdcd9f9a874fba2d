-- For wrk: sends each line of a file once, as a path and, after a tab, a body to post.
local lines

function init(arguments)
  lines = io.lines(arguments[1])
end

function request()
  local path, body = assert(lines(), "the queries ran out"):match("([^\t]*)\t(.*)")
  if body == "" then return wrk.format("GET", path) end
  return wrk.format("POST", path, { ["Content-Type"] = "application/json" }, body)
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3, failed)
end
