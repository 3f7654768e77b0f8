using System.Diagnostics;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Text;

namespace Orders;

/// <summary>What a request does, in its blocking and its asynchronous form.</summary>
internal sealed class Work(Settings settings, Metrics metrics) : IDisposable
{
    private const int ThreadCpuClock = 3;

    private readonly HttpClient client = new();

    private volatile bool isHung;

    /// <summary>From now on, no blocking call returns.</summary>
    public void Hang() => isHung = true;

    public void Run()
    {
        if (isHung)
        {
            Thread.Sleep(Timeout.Infinite);
        }
        for (var call = 0; call < settings.Calls; call++)
        {
            if (settings.SpinMs > 0)
            {
                Spin();
            }
            else if (settings.Dependency is null)
            {
                Thread.Sleep(settings.BlockMs);
            }
            else
            {
                var started = Stopwatch.GetTimestamp();
                Call(settings.Dependency);
                metrics.RecordCall(Stopwatch.GetElapsedTime(started));
            }
        }
    }

    public async Task RunAsync()
    {
        for (var call = 0; call < settings.Calls; call++)
        {
            if (settings.Dependency is null)
            {
                await Task.Delay(settings.BlockMs);
            }
            else
            {
                var started = Stopwatch.GetTimestamp();
                using var response = await client.GetAsync(settings.Dependency);
                metrics.RecordCall(Stopwatch.GetElapsedTime(started));
            }
        }
    }

    public void Dispose() => client.Dispose();

    private void Call(Uri url)
    {
        // HttpClient.Send needs a second pool thread to connect, so a full pool deadlocks for good.
        if (settings.UsesHttpClient)
        {
            using var request = new HttpRequestMessage(HttpMethod.Get, url) { Headers = { ConnectionClose = true } };
            client.Send(request).Dispose();
            return;
        }
        using var connection = new TcpClient(url.Host, url.Port);
        var stream = connection.GetStream();
        stream.Write(Encoding.ASCII.GetBytes($"GET {url.PathAndQuery} HTTP/1.0\r\nHost: {url.Authority}\r\n\r\n"));
        stream.CopyTo(Stream.Null, 1024);
    }

    // The thread's own CPU time makes a request cost the same on any machine, throttled or not.
    private void Spin()
    {
        var end = ThreadCpuMs() + settings.SpinMs;
        while (ThreadCpuMs() < end)
        {
            Thread.SpinWait(1000);
        }
    }

    private static double ThreadCpuMs() =>
        ClockGetTime(ThreadCpuClock, out var time) == 0
            ? (time.Seconds * 1e3) + (time.Nanoseconds / 1e6)
            : throw new InvalidOperationException("The thread's CPU clock cannot be read.");

    [DllImport("libc", EntryPoint = "clock_gettime")]
    private static extern int ClockGetTime(int clock, out Timespec time);

    [StructLayout(LayoutKind.Sequential)]
    private readonly record struct Timespec(long Seconds, long Nanoseconds);
}
