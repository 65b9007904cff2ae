import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.iotdb.isession.ITableSession;
import org.apache.iotdb.isession.SessionDataSet;
import org.apache.iotdb.session.Session;
import org.apache.iotdb.session.TableSessionBuilder;
import org.apache.tsfile.enums.TSDataType;
import org.apache.tsfile.enums.ColumnCategory;
import org.apache.tsfile.write.record.Tablet;

/** Loads and asks IoTDB for engines.ts. Arguments: port, database, table, tree database, sensors. */
public class IotdbClient {
  private static final int FETCH_ROWS = 100_000;

  private static Session tree;
  private static ITableSession table;

  public static void main(String[] args) throws Exception {
    int port = Integer.parseInt(args[0]);
    tree = new Session.Builder().host("127.0.0.1").port(port).fetchSize(FETCH_ROWS).build();
    tree.open();
    table =
        new TableSessionBuilder().nodeUrls(List.of("127.0.0.1:" + port)).fetchSize(FETCH_ROWS).build();
    table.executeNonQueryStatement("CREATE DATABASE " + args[1]);
    table.executeNonQueryStatement("USE " + args[1]);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split(" ", 3);
      boolean isTable = words[1].equals("table");
      if (words[0].equals("load")) {
        load(isTable, args[isTable ? 2 : 3], Integer.parseInt(args[4]), Path.of(words[2]));
      } else if (words[0].equals("settle")) {
        tree.executeNonQueryStatement("FLUSH");
        table.executeNonQueryStatement("FLUSH");
      }
      System.out.println("= " + (words[0].equals("ask") ? ask(isTable, words[2]) : "{}"));
    }
  }

  private static void load(boolean isTable, String target, int sensors, Path file) throws Exception {
    DoubleBuffer numbers;
    try (FileChannel channel = FileChannel.open(file)) {
      numbers =
          channel
              .map(FileChannel.MapMode.READ_ONLY, 0, channel.size())
              .order(ByteOrder.LITTLE_ENDIAN)
              .asDoubleBuffer();
    }
    List<String> names = new ArrayList<>();
    List<TSDataType> types = new ArrayList<>();
    List<ColumnCategory> categories = new ArrayList<>();
    for (int at = 0; at < sensors + (isTable ? 1 : 0); at++) {
      names.add(at < sensors ? "s" + at : "device");
      types.add(at < sensors ? TSDataType.DOUBLE : TSDataType.STRING);
      categories.add(at < sensors ? ColumnCategory.FIELD : ColumnCategory.TAG);
    }
    while (numbers.hasRemaining()) {
      String device = String.format("d%03d", (int) numbers.get());
      long first = (long) numbers.get();
      long step = (long) numbers.get();
      int rows = (int) numbers.get();
      Tablet tablet = new Tablet(isTable ? target : target + "." + device, names, types, categories, rows);
      for (int row = 0; row < rows; row++) {
        tablet.addTimestamp(row, first + row * step);
        if (isTable) tablet.addValue(row, sensors, device);
      }
      for (int sensor = 0; sensor < sensors; sensor++) {
        for (int row = 0; row < rows; row++) tablet.addValue(row, sensor, numbers.get());
      }
      if (isTable) table.insert(tablet);
      else tree.insertAlignedTablet(tablet, true);
    }
  }

  private static String ask(boolean isTable, String sql) throws Exception {
    long start = System.nanoTime();
    List<Object[]> rows = new ArrayList<>();
    try (SessionDataSet result =
        isTable ? table.executeQueryStatement(sql) : tree.executeQueryStatement(sql)) {
      List<String> types = result.getColumnTypes();
      SessionDataSet.DataIterator cursor = result.iterator();
      while (cursor.next()) {
        Object[] row = new Object[types.size()];
        for (int at = 0; at < row.length; at++) row[at] = cell(cursor, at + 1, types.get(at));
        rows.add(row);
      }
    }
    double ms = (System.nanoTime() - start) / 1e6;
    String json = rows.stream().map(java.util.Arrays::toString).collect(Collectors.joining(","));
    return "{\"ms\":" + ms + ",\"rows\":[" + json + "]}";
  }

  /** Prints as JSON. No text of the benchmark needs an escape. */
  private static Object cell(SessionDataSet.DataIterator cursor, int at, String type) throws Exception {
    if (cursor.isNull(at)) return null;
    if (type.equals("DOUBLE")) return cursor.getDouble(at);
    if (type.equals("INT64") || type.equals("TIMESTAMP")) return cursor.getLong(at);
    return '"' + cursor.getString(at) + '"';
  }
}
