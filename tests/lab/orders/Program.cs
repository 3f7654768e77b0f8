// A service that starves its thread pool: each request wraps a blocking call in Task.Run.
// Settings.cs lists the variants.
using Orders;

var settings = Settings.FromEnvironment();
if (settings.Threads > 0)
{
    ThreadPool.SetMinThreads(settings.Threads, settings.Threads);
    // .NET refuses a maximum below the number of processors.
    if (!ThreadPool.SetMaxThreads(settings.Threads, settings.Threads))
    {
        throw new InvalidOperationException($"The pool cannot be capped at {settings.Threads} threads.");
    }
}

using var metrics = new Metrics();
using var work = new Work(settings, metrics);

if (settings.UsesHttpClient)
{
    // The first call compiles so much that requests would pile up behind it, and deadlock at once.
    work.Run();
}

var builder = WebApplication.CreateSlimBuilder(args);
builder.Logging.ClearProviders();
var app = builder.Build();
app.MapGet("/", Serve);
app.MapGet("/checkout", Serve);
app.MapGet("/hang", context =>
{
    work.Hang();
    return Reply(context, "ok");
});
// Needs a thread only for an instant.
app.MapGet("/cheap", context => Reply(context, "ok"));
app.MapGet("/healthz", context => Reply(context, "ok"));
app.MapGet("/metrics", context => Reply(context, metrics.Render()));
await app.RunAsync("http://*:8080");

async Task Serve(HttpContext context)
{
    await (settings.Async ? work.RunAsync() : Task.Run(work.Run));
    await Reply(context, "ok");
}

static Task Reply(HttpContext context, string text)
{
    context.Response.ContentType = "text/plain; version=0.0.4";
    context.Response.ContentLength = text.Length;
    return context.Response.WriteAsync(text);
}
