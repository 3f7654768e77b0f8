using System.Globalization;

namespace Orders;

/// <summary>The service's variant, chosen by environment variables.</summary>
/// <param name="Threads">THREADS caps the pool; 0 leaves .NET's own thread injection on.</param>
/// <param name="BlockMs">BLOCK_MS is the length of a call when there is no dependency.</param>
/// <param name="SpinMs">SPIN_MS burns that much CPU time instead.</param>
/// <param name="Dependency">DEPENDENCY is a URL to call instead.</param>
/// <param name="Calls">CALLS is the number of calls a request makes, one after the other.</param>
/// <param name="Async">ASYNC=1 awaits the calls, holding no thread.</param>
/// <param name="UsesHttpClient">HTTP_CLIENT=1 calls the dependency with HttpClient.Send, which can deadlock.</param>
internal sealed record Settings(int Threads, int BlockMs, int SpinMs, Uri? Dependency, int Calls, bool Async, bool UsesHttpClient)
{
    public static Settings FromEnvironment() => new(
        Number("THREADS", 8),
        Number("BLOCK_MS", 400),
        Number("SPIN_MS", 0),
        Environment.GetEnvironmentVariable("DEPENDENCY") is { } url ? new Uri(url) : null,
        Number("CALLS", 1),
        Number("ASYNC", 0) != 0,
        Number("HTTP_CLIENT", 0) != 0);

    private static int Number(string name, int fallback) =>
        Environment.GetEnvironmentVariable(name) is { } text ? int.Parse(text, CultureInfo.InvariantCulture) : fallback;
}
