import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.apache.iotdb.isession.SessionDataSet;
import org.apache.tsfile.read.common.Field;
import org.apache.tsfile.read.common.RowRecord;

/** What the Java programs share. Each takes a port and a name for its databases, and prints a line for each check. */
class Checks {
  interface Work {
    void run() throws Exception;
  }

  static final String HOST = "127.0.0.1";
  static int port;
  static String name;
  static boolean isIotdb;

  static void configure(String[] args) {
    port = Integer.parseInt(args[0]);
    name = args[1];
    isIotdb = args.length > 2;
  }

  static void check(String title, Work work) {
    try {
      work.run();
      System.out.println("check " + title + ": ok");
    } catch (Throwable error) {
      StringBuilder places = new StringBuilder();
      for (StackTraceElement place : error.getStackTrace()) {
        if (!place.getClassName().contains(".")) places.append(" at ").append(place);
      }
      System.out.println("check " + title + ": " + error.toString().replace('\n', ' ') + places);
    }
  }

  /** IoTDB refuses these, or answers them otherwise. */
  static void ours(String title, Work work) {
    if (!isIotdb) check(title, work);
  }

  static void same(Object actual, Object expected) {
    if (actual instanceof List<?> a && expected instanceof List<?> b && a.size() == b.size()) {
      for (int at = 0; at < a.size(); at++) same(a.get(at), b.get(at));
    } else if (!Objects.equals(actual, expected)) {
      throw new AssertionError(String.format("%.400s is not %.400s", actual, expected));
    }
  }

  static void refused(String part, Work work) {
    try {
      work.run();
    } catch (Exception error) {
      if (error.toString().contains(part)) return;
      throw new AssertionError(error + " lacks " + part);
    }
    throw new AssertionError("no error " + part);
  }

  /** Each row's cells with commas between, after its time if the result has one. */
  static List<String> rows(SessionDataSet result) throws Exception {
    List<String> rows = new ArrayList<>();
    boolean hasTime = result.getColumnNames().get(0).equals("Time");
    while (result.hasNext()) {
      RowRecord row = result.next();
      List<String> cells = new ArrayList<>();
      if (hasTime) cells.add("" + row.getTimestamp());
      for (Field field : row.getFields()) {
        cells.add(field.getDataType() == null ? "null" : field.getStringValue());
      }
      rows.add(String.join(",", cells));
    }
    result.close();
    return rows;
  }
}
