use serde_json::json;

use super::*;

/// The frames of an ASP.NET Core 10 service's blocked threads, as the runtime gave them in the
/// process itself, in the shape of dotnet-monitor's `CallStackResult`.
const DOTNET: &str = include_str!("stacks.json");

/// Each frame is `module!type!method`, and each thread runs a work item of the pool.
fn dotnet_answer(threads: &[&[&str]]) -> String {
    let dispatch = "System.Private.CoreLib.dll!System.Threading.ThreadPoolWorkQueue!Dispatch";
    let thread = |frames: &&[&str]| {
        let frames = frames.iter().chain([&dispatch]).map(|frame| {
            let parts: Vec<_> = frame.split('!').collect();
            json!({"moduleName": parts[0], "typeName": parts[1], "methodName": parts[2]})
        });
        json!({"frames": Vec::from_iter(frames)})
    };
    json!({"stacks": Vec::from_iter(threads.iter().map(thread))}).to_string()
}

#[test]
fn dotnets_pool_threads_are_counted_and_main_and_background_threads_are_not() {
    let wanted = [
        "3 QuoteClient.Fetch under Task.Result",
        "1 (inlined code) under Task.Wait",
        "1 QuoteClient.Refresh under GetAwaiter().GetResult()",
        "1 Reports.Render under Thread.Sleep",
        "1 Stock.ReserveAsync under SemaphoreSlim.Wait",
    ];
    assert_eq!(STACK_FORMAT.summarize(DOTNET), wanted);
    let version_7 = DOTNET.replace("typeName", "className");
    assert_eq!(STACK_FORMAT.summarize(&version_7), wanted);
}

#[test]
fn generated_dotnet_names_are_those_of_the_source() {
    let query = "Npgsql.dll!Npgsql.NpgsqlCommand!ExecuteReader";
    let native = "[NativeFrame]![NativeFrame]![NativeFrame]";
    for (frame, wanted) in [
        (
            "Shop.Cart+<>c__DisplayClass3_0+<<Pay>b__0>d!MoveNext",
            "Cart.Pay",
        ),
        ("Shop.Cart!<Pay>g__Retry|3_0", "Cart.Pay"),
        ("Program+<>c!<<Main>$>b__0_11", "Program.Main"),
        (
            "Shop.Repo`1+Page[Shop.Order]!Load[System.Int32]",
            "Page.Load",
        ),
        ("Shop.Cart!get_Total", "Cart.Total"),
        ("Shop.Cart!System.IDisposable.Dispose", "Cart.Dispose"),
    ] {
        let answer = dotnet_answer(&[&[native, query, native, &format!("Shop.dll!{frame}")]]);
        let wanted = format!("1 {wanted} under NpgsqlCommand.ExecuteReader");
        assert_eq!(STACK_FORMAT.summarize(&answer), [wanted]);
    }
}

#[test]
fn an_application_under_a_vendors_name_is_named() {
    let frames = [
        "Npgsql.dll!Npgsql.NpgsqlCommand!ExecuteReader",
        "Microsoft.Shop.dll!Microsoft.Shop.OrderStore!Load",
        "Microsoft.AspNetCore.Routing.dll!EndpointMiddleware!Invoke",
    ];
    let found = STACK_FORMAT.summarize(&dotnet_answer(&[&frames]));
    assert_eq!(
        found,
        ["1 OrderStore.Load under NpgsqlCommand.ExecuteReader"]
    );
}

#[test]
fn names_are_plain_and_bounded_in_length_and_number() {
    let tail = "x".repeat(10_000);
    let frames = (0..50).map(|n| format!("Shop.dll!A\u{1b}\n\u{202e}<b>{n}!{tail}"));
    let frames: Vec<_> = frames.collect();
    let threads: Vec<_> = frames.iter().map(|frame| [frame.as_str()]).collect();
    let threads: Vec<_> = threads.iter().map(|thread| &thread[..]).collect();
    let found = STACK_FORMAT.summarize(&dotnet_answer(&threads));
    assert_eq!(found.len(), 5);
    assert_eq!(found[0], format!("1 Ab0.{} under nothing", &tail[..116]));

    let many = vec![&["Shop.dll!A!B"][..]; MOST_THREADS + 1];
    let found = STACK_FORMAT.summarize(&dotnet_answer(&many));
    assert_eq!(found, ["10000 A.B under nothing"]);
}
