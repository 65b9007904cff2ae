import static org.apache.tsfile.enums.TSDataType.*;

import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import java.time.ZoneId;
import java.util.*;
import java.util.stream.IntStream;
import org.apache.iotdb.common.rpc.thrift.TAggregationType;
import org.apache.iotdb.isession.ITableSession;
import org.apache.iotdb.isession.SessionDataSet;
import org.apache.iotdb.isession.pool.ITableSessionPool;
import org.apache.iotdb.isession.template.Template;
import org.apache.iotdb.session.Session;
import org.apache.iotdb.session.TableSessionBuilder;
import org.apache.iotdb.session.pool.SessionPool;
import org.apache.iotdb.session.pool.TableSessionPoolBuilder;
import org.apache.iotdb.session.template.MeasurementNode;
import org.apache.tsfile.enums.TSDataType;
import org.apache.tsfile.file.metadata.enums.CompressionType;
import org.apache.tsfile.file.metadata.enums.TSEncoding;
import org.apache.tsfile.utils.Binary;
import org.apache.tsfile.write.record.Tablet;
import org.apache.tsfile.write.schema.IMeasurementSchema;
import org.apache.tsfile.write.schema.MeasurementSchema;

/** Session, TableSession and their pools, in the calls that every release of IoTDB 2 has. */
class Sessions extends Checks {
  static final List<String> NAMES = List.of("b", "i", "l", "f", "d", "t", "ts", "dt", "bl", "s");
  static final List<TSDataType> TYPES =
      List.of(BOOLEAN, INT32, INT64, FLOAT, DOUBLE, TEXT, TIMESTAMP, DATE, BLOB, STRING);
  static final String COLUMNS = String.join(", ", NAMES);
  static Session tree;
  static String root;

  static Binary binary(String text) {
    return new Binary(text.getBytes(StandardCharsets.UTF_8));
  }

  /** The same for the same row, with runs, jumps and nulls. */
  static Object cell(int row, int column) {
    if ((row + column) % 7 == 0) return null;
    Random random = new Random(row / 2 * 7919L + column);
    return switch (TYPES.get(column)) {
      case BOOLEAN -> row % 50 > 30 || row % 3 == 0;
      case INT32 -> random.nextInt();
      case INT64 -> random.nextLong();
      case FLOAT -> random.nextInt(1000) / 8f;
      case DOUBLE -> random.nextGaussian();
      case TIMESTAMP -> 1_700_000_000_000L + row;
      case DATE -> LocalDate.of(2024, 1, 1).plusDays(row);
      case BLOB -> new Binary(new byte[] {(byte) row, -1});
      default -> binary("\u98ce" + row % 5);
    };
  }

  static Tablet filled(Tablet tablet, int rows) {
    for (int row = 0; row < rows; row++) {
      tablet.addTimestamp(row, (long) row * row);
      for (int at = 0; at < NAMES.size(); at++) tablet.addValue(NAMES.get(at), row, cell(row, at));
    }
    return tablet;
  }

  static Tablet treeTablet(String device, int rows) {
    List<IMeasurementSchema> schemas = new ArrayList<>();
    for (int at = 0; at < NAMES.size(); at++) schemas.add(new MeasurementSchema(NAMES.get(at), TYPES.get(at)));
    return filled(new Tablet(device, schemas, rows), rows);
  }

  /** The categories' class has moved between releases, so it is found by reflection. */
  static Tablet tableTablet(String table, int rows) throws Exception {
    Class<?> category = Tablet.class.getClassLoader().getResource("org/apache/tsfile/enums/ColumnCategory.class") == null
        ? Class.forName("org.apache.tsfile.write.record.Tablet$ColumnCategory")
        : Class.forName("org.apache.tsfile.enums.ColumnCategory");
    List<Object> categories = new ArrayList<>(Collections.nCopies(NAMES.size(), category.getEnumConstants()[1]));
    categories.set(NAMES.size() - 1, category.getEnumConstants()[0]);
    return filled(
        Tablet.class
            .getConstructor(String.class, List.class, List.class, List.class, int.class)
            .newInstance(table, NAMES, TYPES, categories, rows),
        rows);
  }

  /** Reads a result of the time and all the columns, and compares every cell. */
  static void expectRows(SessionDataSet result, int rows) throws Exception {
    SessionDataSet.DataIterator cells = result.iterator();
    int row = 0;
    for (; cells.next(); row++) {
      same(cells.getLong(1), (long) row * row);
      for (int at = 0; at < NAMES.size(); at++) {
        Object expected = cell(row, at);
        same(row + NAMES.get(at) + cells.isNull(at + 2), row + NAMES.get(at) + (expected == null));
        if (expected instanceof LocalDate date) same("" + cells.getInt(at + 2), date.toString().replace("-", ""));
        else if (TYPES.get(at) == TIMESTAMP && expected != null) same(cells.getLong(at + 2), expected);
        else if (TYPES.get(at) == BLOB && expected != null) same(cells.getString(at + 2), String.format("0x%02xff", row & 255));
        else if (expected != null) same(cells.getString(at + 2), expected.toString());
      }
    }
    result.close();
    same(row, rows);
  }

  static void expectDevice(String device, int rows) throws Exception {
    expectRows(tree.executeQueryStatement("SELECT " + COLUMNS + " FROM " + device), rows);
  }

  static void expectTable(ITableSession session, String table, int rows) throws Exception {
    expectRows(session.executeQueryStatement("SELECT time, " + COLUMNS + " FROM " + table + " ORDER BY time"), rows);
  }

  static List<String> query(String sql) throws Exception {
    return rows(tree.executeQueryStatement(sql));
  }

  static TableSessionBuilder tables() {
    return new TableSessionBuilder().nodeUrls(List.of(HOST + ":" + port));
  }

  @SafeVarargs
  static <T> List<T> list(T... items) {
    return new ArrayList<>(Arrays.asList(items));
  }

  static void run() throws Exception {
    root = "root." + name;
    tree = new Session.Builder().host(HOST).port(port).fetchSize(1000).zoneId(ZoneId.of("+08:00")).build();
    tree.open();

    check("tablets of every type, below and above the size that is encoded", () -> {
      for (int rows : new int[] {2, 9, 10, 16, 129, 12_000}) {
        tree.insertTablet(treeTablet(root + ".t" + rows, rows));
        expectDevice(root + ".t" + rows, rows);
      }
      tree.insertAlignedTablet(treeTablet(root + ".aligned", 300));
      expectDevice(root + ".aligned", 300);
      same(query("SHOW DEVICES " + root + ".aligned").get(0).split(",")[1], "true");
    });

    check("several tablets at once", () -> {
      tree.insertTablets(Map.of(root + ".m1", treeTablet(root + ".m1", 20), root + ".m2", treeTablet(root + ".m2", 3)));
      tree.insertAlignedTablets(Map.of(root + ".m3", treeTablet(root + ".m3", 40)));
      expectDevice(root + ".m1", 20);
      expectDevice(root + ".m2", 3);
      expectDevice(root + ".m3", 40);
    });

    check("records, also when the client makes tablets of them", () -> {
      for (int rows : new int[] {3, 100}) {
        List<Long> times = new ArrayList<>();
        List<List<String>> names = new ArrayList<>();
        List<List<TSDataType>> types = new ArrayList<>();
        List<List<Object>> values = new ArrayList<>();
        for (int row = 0; row < rows; row++) {
          times.add((long) row * row);
          names.add(new ArrayList<>(NAMES));
          types.add(new ArrayList<>(TYPES));
          values.add(new ArrayList<>());
          for (int at = 0; at < NAMES.size(); at++) values.get(row).add(cell(row, at));
        }
        String device = root + ".r" + rows;
        tree.insertRecords(new ArrayList<>(Collections.nCopies(rows, device)), times, names, types, values);
        tree.insertAlignedRecordsOfOneDevice(device + "a", times, names, types, values);
        expectDevice(device, rows);
        expectDevice(device + "a", rows);
      }
      tree.insertRecord(root + ".one", 5, list("i", "t"), list(INT32, TEXT), 1, "x");
      same(query("SELECT i, t FROM " + root + ".one"), List.of("5,1,x"));
    });

    check("records of strings", () -> {
      String device = root + ".one";
      tree.insertRecord(device, 6, list("i", "t"), list("2", "007"));
      tree.insertRecords(list(device, root + ".two"), list(7L, 7L), list(list("i"), list("n")), list(list("3"), list("4")));
      tree.insertStringRecordsOfOneDevice(device, list(8L), list(list("t")), list(list("true")));
      same(query("SELECT i, t FROM " + device), List.of("5,1,x", "6,2,007", "7,3,null", "8,null,true"));
      same(query("SELECT n FROM " + root + ".two"), List.of("7,4.0"));
    });

    check("schema and templates", () -> {
      String database = root + "_schema";
      tree.createDatabase(database);
      tree.createTimeseries(database + ".d.v", INT64, TSEncoding.RLE, CompressionType.SNAPPY, null, Map.of("k", "v"), null, "w");
      tree.createAlignedTimeseries(database + ".a", list("x", "y"), list(INT32, TEXT), list(TSEncoding.PLAIN, TSEncoding.PLAIN), list(CompressionType.LZ4, CompressionType.LZ4), list("xx", "yy"));
      tree.createMultiTimeseries(list(database + ".m.v"), list(DOUBLE), list(TSEncoding.GORILLA), list(CompressionType.LZ4), null, null, null, null);
      Template template = new Template(name + "_t", false);
      template.addToTemplate(new MeasurementNode("v", FLOAT, TSEncoding.GORILLA, CompressionType.LZ4));
      tree.createSchemaTemplate(template);
      tree.setSchemaTemplate(name + "_t", database + ".fleet");
      tree.createTimeseriesUsingSchemaTemplate(list(database + ".fleet.d"));
      same(tree.showPathsTemplateUsingOn(name + "_t"), List.of(database + ".fleet.d"));
      tree.deleteTimeseries(database + ".a.y");
      same(
          query("SHOW TIMESERIES " + database + ".**").stream().map(row -> row.replace(database, "").replaceAll("(([^,]*,){4}[^,]*).*", "$1")).sorted().toList(),
          List.of(".a.x,xx,,INT32,PLAIN", ".d.v,w,,INT64,RLE", ".fleet.d.v,null,,FLOAT,GORILLA", ".m.v,null,,DOUBLE,GORILLA"));
      tree.deleteDatabase(database);
      tree.dropSchemaTemplate(name + "_t");
      same(tree.checkTimeseriesExists(database + ".d.v"), false);
    });

    check("raw, last and aggregation queries, and deletions", () -> {
      String device = root + ".q";
      for (int time = 0; time < 10; time++) tree.insertRecord(device, time, list("v"), list(INT32), time);
      List<String> path = list(device + ".v");
      same(rows(tree.executeRawDataQuery(path, 1, 3, 10_000)), List.of("1,1", "2,2"));
      same(rows(tree.executeRawDataQuery(list("root.*.q.v"), Long.MIN_VALUE, 1, 10_000)).size(), 1);
      same(rows(tree.executeLastDataQuery(path)), List.of("9," + device + ".v,9,INT32"));
      same(rows(tree.executeLastDataQueryForOneDevice(root, device, list("v"), true)), List.of("9," + device + ".v,9,INT32"));
      List<String> twice = list(device + ".v", device + ".v");
      List<TAggregationType> kinds = list(TAggregationType.COUNT, TAggregationType.MAX_VALUE);
      same(rows(tree.executeAggregationQuery(twice, kinds)), List.of("10,9"));
      same(rows(tree.executeAggregationQuery(twice, kinds, 2, 5)), List.of("3,4"));
      same(rows(tree.executeAggregationQuery(twice, kinds, 0, 8, 4)), List.of("0,4,3", "4,4,7"));
      same(rows(tree.executeAggregationQuery(twice, kinds, 0, 8, 2, 5)), List.of("0,2,1", "5,2,6"));
      tree.deleteData(device + ".v", 2);
      tree.deleteData(path, 4, 8);
      same(query("SELECT v, v FROM " + device), List.of("3,3,3", "9,9,9"));
    });

    check("the session's time zone and properties", () -> {
      tree.executeNonQueryStatement("INSERT INTO " + root + ".z(time, v) VALUES (1970-01-01T08:00:01, 1)");
      tree.setTimeZone("Z");
      tree.executeNonQueryStatement("INSERT INTO " + root + ".z(time, v) VALUES (1970-01-01T00:00:02, 2)");
      same(query("SELECT v FROM " + root + ".z"), List.of("1000,1.0", "2000,2.0"));
      same(tree.getTimestampPrecision(), "ms");
      same(tree.fetchAllConnections().connectionInfoList.get(0).userName, "root");
      refused("801", () -> new Session(HOST, port, "root", "wrong").open());
      refused("700", () -> query("SELEKT"));
    });

    check("table sessions", () -> {
      try (ITableSession session = tables().build()) {
        session.executeNonQueryStatement("CREATE DATABASE " + name);
        session.executeNonQueryStatement("USE " + name);
        for (int rows : new int[] {2, 6000}) {
          session.insert(tableTablet("t" + rows, rows));
          expectTable(session, "t" + rows, rows);
        }
        refused("550", () -> session.executeQueryStatement("SELECT * FROM absent"));
      }
    });

    check("pools", () -> {
      SessionPool trees = new SessionPool.Builder().host(HOST).port(port).user("root").password("root").maxSize(3).build();
      ITableSessionPool tables = new TableSessionPoolBuilder().nodeUrls(List.of(HOST + ":" + port)).database(name).maxSize(3).build();
      IntStream.range(0, 6).parallel().forEach(n -> {
        try (ITableSession session = tables.getSession()) {
          trees.insertTablet(treeTablet(root + ".pool" + n, 20));
          session.insert(tableTablet("pool" + n, 20));
          expectTable(session, "pool" + n, 20);
        } catch (Exception error) {
          throw new AssertionError(error);
        }
      });
      for (int n = 0; n < 6; n++) expectDevice(root + ".pool" + n, 20);
      trees.close();
      tables.close();
    });
  }

  static void cleanUp() throws Exception {
    tree.deleteDatabase(root);
    try (ITableSession session = tables().build()) {
      session.executeNonQueryStatement("DROP DATABASE " + name);
    }
    System.exit(0);
  }

  public static void main(String[] args) throws Exception {
    configure(args);
    run();
    cleanUp();
  }
}
