import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.util.List;
import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.ObjectName;

/**
 * Stands in for Spring Boot's management port, which Debian and conda-forge lack. It gives Tomcat's
 * own MBean attributes the names that Micrometer's TomcatMetrics does.
 */
final class Actuator {
    private record Meter(String name, String bean, String attribute) {}

    private static final List<Meter> METERS = List.of(
            new Meter("tomcat_threads_busy_threads", "ThreadPool", "currentThreadsBusy"),
            new Meter("tomcat_threads_current_threads", "ThreadPool", "currentThreadCount"),
            new Meter("tomcat_threads_config_max_threads", "ThreadPool", "maxThreads"),
            new Meter("tomcat_global_request_seconds_count", "GlobalRequestProcessor", "requestCount"));

    static void serve(int port) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(port), 0);
        server.createContext("/actuator/health", exchange -> reply(exchange, "UP"));
        server.createContext("/actuator/prometheus", exchange -> reply(exchange, page()));
        server.start();
    }

    private static String page() throws IOException {
        MBeanServer beans = ManagementFactory.getPlatformMBeanServer();
        StringBuilder page = new StringBuilder();
        try {
            for (Meter meter : METERS) {
                for (ObjectName bean : beans.queryNames(new ObjectName("Tomcat:name=*,type=" + meter.bean), null)) {
                    // The bean's name has its own quotes.
                    page.append(meter.name + "{name=" + bean.getKeyProperty("name") + "} ");
                    page.append(beans.getAttribute(bean, meter.attribute)).append('\n');
                }
            }
        } catch (JMException error) {
            throw new IOException(error);
        }
        return page.toString();
    }

    private static void reply(HttpExchange exchange, String text) throws IOException {
        try (exchange) {
            exchange.getResponseHeaders().set("Content-Type", "text/plain; version=0.0.4");
            exchange.sendResponseHeaders(200, 0);
            exchange.getResponseBody().write(text.getBytes());
        }
    }
}
