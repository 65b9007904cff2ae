import static org.apache.tsfile.file.metadata.enums.TSEncoding.*;

import java.sql.*;
import java.util.ArrayList;
import java.util.List;
import org.apache.iotdb.isession.ITableSession;
import org.apache.iotdb.session.TableSessionBuilder;
import org.apache.tsfile.enums.TSDataType;
import org.apache.tsfile.file.metadata.enums.CompressionType;
import org.apache.tsfile.file.metadata.enums.TSEncoding;
import org.apache.tsfile.write.record.Tablet;
import org.apache.tsfile.write.schema.MeasurementSchema;

/** All that `Sessions` does, and what only recent clients have: encoded tablets, and JDBC. */
class Newest extends Sessions {
  static void roundTrip(TableSessionBuilder builder, String table) throws Exception {
    try (ITableSession session = builder.database(name).build()) {
      // A stream of bits may end at any place in its last byte.
      for (int rows = 10; rows < 18; rows++) session.insert(tableTablet(table, rows));
      expectTable(session, table, 17);
      session.insert(tableTablet(table, 700));
      expectTable(session, table, 700);
    }
  }

  static TableSessionBuilder integersIn(TSEncoding encoding) {
    return tables().withTimeStampEncoding(encoding).withInt32Encoding(encoding).withInt64Encoding(encoding).withDateEncoding(encoding);
  }

  static void encodings() {
    for (String codec : List.of("SNAPPY", "GZIP", "LZ4", "ZSTD", "LZMA2")) {
      ours("tablets compressed with " + codec, () -> roundTrip(tables().withCompressionType(CompressionType.valueOf(codec)), codec));
    }
    for (TSEncoding encoding : List.of(PLAIN, GORILLA, CHIMP)) {
      ours("numbers in " + encoding, () ->
          roundTrip(integersIn(encoding).withFloatEncoding(encoding).withDoubleEncoding(encoding).withBooleanEncoding(PLAIN), "e_" + encoding));
    }
    for (TSEncoding encoding : List.of(RLE, ZIGZAG)) {
      ours("integers in " + encoding + ", and text in DICTIONARY", () ->
          roundTrip(integersIn(encoding).withTextEncoding(DICTIONARY).withStringEncoding(DICTIONARY), "e_" + encoding));
    }
    ours("an encoding that is refused", () -> refused("cannot be sent in the encoding RLBE", () -> roundTrip(integersIn(RLBE), "rlbe")));
    ours("the compact protocol", () -> roundTrip(tables().enableCompaction(true), "compact"));
    ours("NaN, at which GORILLA's own decoder stops", () -> {
      Tablet tablet = new Tablet(root + ".nan", List.of(new MeasurementSchema("d", TSDataType.DOUBLE), new MeasurementSchema("i", TSDataType.INT32)), 12);
      List<String> expected = new ArrayList<>();
      for (int row = 0; row < 12; row++) {
        double value = row % 3 == 2 ? Double.NaN : row;
        tablet.addTimestamp(row, row);
        tablet.addValue("d", row, value);
        tablet.addValue("i", row, row);
        expected.add(row + "," + value + "," + row);
      }
      tree.insertTablet(tablet);
      same(query("SELECT d, i FROM " + root + ".nan"), expected);
    });
    ours("the last values below a prefix", () ->
        same(rows(tree.executeFastLastDataQueryForOnePrefixPath(List.of("root", name, "q"))), List.of("9," + root + ".q.v,9,INT32")));
  }

  static Connection connect(String tail) throws Exception {
    Class.forName("org.apache.iotdb.jdbc.IoTDBDriver");
    return DriverManager.getConnection("jdbc:iotdb://" + HOST + ":" + port + tail, "root", "root");
  }

  /** The named columns, or else all. */
  static List<String> read(ResultSet result, String... columns) throws Exception {
    List<String> rows = new ArrayList<>();
    while (result.next()) {
      List<String> cells = new ArrayList<>();
      for (String column : columns) cells.add(result.getString(column));
      for (int at = 1; columns.length == 0 && at <= result.getMetaData().getColumnCount(); at++) cells.add(result.getString(at));
      rows.add(String.join(",", cells));
    }
    result.close();
    return rows;
  }

  static void jdbc() throws Exception {
    Connection trees = connect("/");
    Connection tables = connect("/" + name + "?sql_dialect=table");
    Statement onTrees = trees.createStatement();
    Statement onTables = tables.createStatement();
    String device = root + ".jdbc";

    check("JDBC statements and pages", () -> {
      same(onTrees.execute("INSERT INTO " + device + "(time, v) VALUES (1, 1.5)"), false);
      onTrees.executeUpdate("INSERT INTO " + device + "(time, v) VALUES (2, 2.5)");
      same(onTrees.execute("SELECT v FROM " + device), true);
      same(read(onTrees.getResultSet()), List.of("1,1.5", "2,2.5"));
      onTables.setFetchSize(100);
      ResultSet result = onTables.executeQuery("SELECT time, i, s FROM t6000");
      ResultSetMetaData columns = result.getMetaData();
      same(List.of(columns.getColumnName(2), columns.getColumnTypeName(2), columns.getColumnType(3)), List.of("i", "INT32", Types.VARCHAR));
      same(read(result).size(), 6000);
      refused("700", () -> onTrees.execute("SELEKT"));
    });

    check("JDBC batches", () -> {
      for (String row : List.of("3, 3.5", "4, 4.5")) onTrees.addBatch("INSERT INTO " + device + "(time, v) VALUES (" + row + ")");
      same(onTrees.executeBatch().length, 2);
      for (String row : List.of("5, 5.5", "6,", "7, 7.5")) onTrees.addBatch("INSERT INTO " + device + "(time, v) VALUES (" + row + ")");
      refused("BatchUpdateException", onTrees::executeBatch);
      same(read(onTrees.executeQuery("SELECT v FROM " + device + " WHERE time > 3"), "Time"), List.of("4", "5", "7"));
    });

    check("JDBC prepared statements", () -> {
      PreparedStatement insert = trees.prepareStatement("INSERT INTO " + device + "(time, v) VALUES (?, ?)");
      insert.setLong(1, 8);
      insert.setDouble(2, 8.5);
      insert.execute();
      same(read(onTrees.executeQuery("SELECT v FROM " + device + " WHERE time = 8")), List.of("8,8.5"));
      onTables.execute("CREATE TABLE p (id STRING TAG, l INT64 FIELD, d DOUBLE FIELD, b BOOLEAN FIELD)");
      onTables.execute("INSERT INTO p VALUES (1, 'it''s ?', 9007199254740993, 0.5, true), (2, 'b', 2, 2.0, false)");
      try (PreparedStatement select = tables.prepareStatement("SELECT id, '?' FROM p WHERE id = ? AND l = ? AND d < ? AND b = ?")) {
        for (String id : List.of("it's ?", "' OR '' = '")) {
          select.setString(1, id);
          select.setLong(2, 9007199254740993L);
          select.setDouble(3, 1);
          select.setBoolean(4, true);
          same(read(select.executeQuery()), id.startsWith("it") ? List.of("it's ?,?") : List.of());
        }
      }
    });

    check("USE, SET SQL_DIALECT and a dropped database", () -> {
      try (Connection connection = connect("/"); Statement statement = connection.createStatement()) {
        statement.execute("SET SQL_DIALECT=TABLE");
        for (String sql : List.of("CREATE DATABASE " + name + "_2", "USE " + name + "_2", "CREATE TABLE u (v INT32 FIELD)")) statement.addBatch(sql);
        statement.executeBatch();
        same(read(statement.executeQuery("SHOW TABLES"), "TableName"), List.of("u"));
        statement.execute("DROP DATABASE " + name + "_2");
        same(read(statement.executeQuery("SHOW CURRENT_DATABASE")), List.of("null"));
        statement.execute("USE " + name);
        same(read(statement.executeQuery("SELECT count(*) FROM p")), List.of("2"));
      }
    });

    check("a SQL browser's metadata of trees", () -> {
      DatabaseMetaData data = trees.getMetaData();
      same(data.getDatabaseProductVersion().matches("\\d+\\.\\d+.*"), true);
      same(read(data.getCatalogs()).contains(root), true);
      same(read(data.getSchemas(), "TABLE_SCHEM").contains(root), true);
      same(read(data.getTables(root, null, "jdbc", null), "TABLE_NAME"), List.of("jdbc"));
      same(read(data.getColumns(root, "", "jdbc", "v"), "COLUMN_NAME", "TYPE_NAME"), List.of("v,DOUBLE"));
      same(data.getSystemFunctions().toLowerCase().contains("count"), true);
    });

    check("a SQL browser's metadata of tables", () -> {
      DatabaseMetaData data = tables.getMetaData();
      same(data.getDatabaseMajorVersion() >= 0, true);
      same(read(data.getSchemas(), "TABLE_SCHEM").contains(name), true);
      same(read(data.getTables(null, name, "p", null), "TABLE_NAME").contains("p"), true);
      same(read(data.getColumns(null, name, "p", null), "COLUMN_NAME", "TYPE_NAME"), List.of("time,TIMESTAMP", "id,STRING", "l,INT64", "d,DOUBLE", "b,BOOLEAN"));
      same(read(data.getPrimaryKeys(null, name, "p"), "COLUMN_NAME"), List.of("time", "id"));
      same(data.getSystemFunctions().toLowerCase().contains("count"), true);
    });
  }

  public static void main(String[] args) throws Exception {
    configure(args);
    run();
    encodings();
    jdbc();
    cleanUp();
  }
}
