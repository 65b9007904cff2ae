import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Array;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.iotdb.session.subscription.consumer.ConsumeListener;
import org.apache.iotdb.session.subscription.consumer.ConsumeResult;
import org.apache.iotdb.session.subscription.payload.SubscriptionMessage;
import org.apache.tsfile.read.TsFileReader;
import org.apache.tsfile.read.TsFileSequenceReader;
import org.apache.tsfile.read.expression.QueryExpression;
import org.apache.tsfile.write.record.Tablet;

/** Drives IoTDB's consumers: one line of JSON in, one out. A subclass has one release's classes. */
public abstract class Script {
  static class Request {
    String action, name, group, topic, directory;
    Map<String, String> attributes;
    boolean table, autoCommit;
    int port, frameBytes, failures;
  }

  final Map<String, Object> consumers = new HashMap<>();
  final Map<String, List<SubscriptionMessage>> held = new HashMap<>();
  final List<Object> pushed = Collections.synchronizedList(new ArrayList<>());

  /** Without a listener it is a pull consumer. */
  abstract Object consumer(Request request, ConsumeListener listener);

  abstract Object session(Request request);

  abstract Object describe(SubscriptionMessage message) throws Exception;

  /** The releases and models have the same methods, and no interface in common. */
  static Object call(Object target, String name, Class<?> type, Object... values) throws Exception {
    var types = new ArrayList<Class<?>>();
    if (type != null) types.add(type);
    if (values.length > 1) types.add(Properties.class);
    var method = target.getClass().getMethod(name, types.toArray(Class<?>[]::new));
    method.setAccessible(true);
    return method.invoke(target, values);
  }

  static List<String> rowsOf(String prefix, Tablet tablet) {
    long[] times = tablet.getTimestamps();
    Object[] values = tablet.getValues();
    var rows = new ArrayList<String>();
    for (int row = 0; row < tablet.getRowSize(); row++) {
      var text = new StringBuilder(prefix + tablet.getDeviceId() + " " + times[row]);
      for (int column = 0; column < values.length; column++) {
        text.append(" " + tablet.getSchemas().get(column).getMeasurementName() + "=");
        text.append(tablet.isNull(row, column) ? null : Array.get(values[column], row));
      }
      rows.add(text.toString());
    }
    return rows;
  }

  static List<String> rowsOf(File file) throws Exception {
    var rows = new ArrayList<String>();
    var source = new TsFileSequenceReader(file.getPath());
    try (var reader = new TsFileReader(source)) {
      for (var path : source.getAllPaths()) {
        var points = reader.query(QueryExpression.create(List.of(path), null));
        while (points.hasNext()) {
          var point = points.next();
          String cell = path.getMeasurement() + "=" + point.getFields().get(0);
          rows.add(path.getDeviceString() + " " + point.getTimestamp() + " " + cell);
        }
      }
    }
    return rows;
  }

  @SuppressWarnings("unchecked")
  Object answer(Request request) throws Exception {
    Object consumer = consumers.get(request.name);
    switch (request.action) {
      case "createTopic", "dropTopic", "getTopics", "getSubscriptions":
        Object session = session(request);
        call(session, "open", null);
        try {
          if (request.topic == null) return String.valueOf(call(session, request.action, null));
          if (request.attributes == null) return call(session, request.action, String.class, request.topic);
          var properties = new Properties();
          properties.putAll(request.attributes);
          return call(session, request.action, String.class, request.topic, properties);
        } finally {
          call(session, "close", null);
        }
      case "pull", "push":
        ConsumeListener listener =
            message -> {
              if (request.failures-- > 0) return ConsumeResult.FAILURE;
              try {
                pushed.add(describe(message));
              } catch (Exception failure) {
                pushed.add(failure.toString());
              }
              return ConsumeResult.SUCCESS;
            };
        consumer = consumer(request, request.action.equals("push") ? listener : null);
        consumers.put(request.name, consumer);
        held.put(request.name, new ArrayList<>());
        return call(consumer, "open", null);
      case "poll":
        var described = new ArrayList<>();
        for (var message : (List<SubscriptionMessage>) call(consumer, "poll", long.class, 1000L)) {
          held.get(request.name).add(message);
          described.add(describe(message));
        }
        return described;
      case "commit":
        return call(consumer, "commitSync", Iterable.class, held.put(request.name, new ArrayList<>()));
      case "pushed":
        return List.copyOf(pushed);
      default:
        if (request.topic == null) return call(consumer, request.action, null);
        return call(consumer, request.action, String.class, request.topic);
    }
  }

  void run(PrintStream out) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Gson gson = new Gson();
    for (String line; (line = in.readLine()) != null; ) {
      var reply = new HashMap<String, Object>();
      try {
        reply.put("value", answer(gson.fromJson(line, Request.class)));
      } catch (Exception failure) {
        reply.put("error", failure + " " + failure.getCause());
      }
      out.println(gson.toJson(reply));
    }
  }

  public static void main(String[] arguments) throws Exception {
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err); // The libraries log there.
    ((Script) Class.forName(arguments[0]).getConstructor().newInstance()).run(out);
  }
}
