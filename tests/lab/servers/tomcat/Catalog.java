import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;
import org.apache.coyote.ProtocolHandler;
import org.apache.tomcat.util.modeler.Registry;

/** An embedded Tomcat of four threads, set up by the variables that Spring Boot would read. */
public final class Catalog extends HttpServlet {
    /** Holds a thread, as a call to a database does. */
    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        switch (request.getRequestURI()) {
            case "/" -> LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(800));
            case "/hang" -> LockSupport.parkNanos(TimeUnit.MINUTES.toNanos(10));
            case "/healthz" -> { }
            default -> response.setStatus(HttpServletResponse.SC_NOT_FOUND);
        }
        response.getWriter().write("ok");
    }

    public static void main(String[] arguments) throws Exception {
        if (!"true".equals(System.getenv("SERVER_TOMCAT_MBEANREGISTRY_ENABLED"))) {
            Registry.disableRegistry();
        }
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(System.getProperty("java.io.tmpdir"));
        tomcat.setPort(8080);
        Connector connector = tomcat.getConnector();
        connector.setProperty("maxThreads", "4");
        connector.setProperty("minSpareThreads", "4");
        Tomcat.addServlet(tomcat.addContext("", null), "catalog", new Catalog()).addMapping("/");
        tomcat.start();
        Actuator.serve(Integer.parseInt(System.getenv("MANAGEMENT_SERVER_PORT")));
        if ("graceful".equals(System.getenv("SERVER_SHUTDOWN"))) {
            Runtime.getRuntime().addShutdownHook(new Thread(() -> drain(connector.getProtocolHandler())));
        }
    }

    private static void drain(ProtocolHandler handler) {
        handler.closeServerSocketGraceful();
        handler.awaitConnectionsClose(5_000);
    }
}
