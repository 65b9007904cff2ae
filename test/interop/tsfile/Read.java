import java.io.BufferedOutputStream;
import java.io.File;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.tsfile.enums.ColumnCategory;
import org.apache.tsfile.enums.TSDataType;
import org.apache.tsfile.file.metadata.IDeviceID;
import org.apache.tsfile.file.metadata.TableSchema;
import org.apache.tsfile.file.metadata.TimeseriesMetadata;
import org.apache.tsfile.file.metadata.statistics.Statistics;
import org.apache.tsfile.read.TsFileCheckStatus;
import org.apache.tsfile.read.TsFileReader;
import org.apache.tsfile.read.TsFileSequenceReader;
import org.apache.tsfile.read.common.Path;
import org.apache.tsfile.read.expression.QueryExpression;
import org.apache.tsfile.read.query.dataset.ResultSet;
import org.apache.tsfile.read.v4.TsFileReaderBuilder;
import org.apache.tsfile.utils.Binary;
import org.apache.tsfile.write.schema.IMeasurementSchema;
import org.apache.tsfile.write.schema.Schema;

/**
 * Prints every point of a file through the library's query interfaces. Fails unless the file passes
 * the library's self-check and its statistics equal the ones that the library computes.
 */
class Read {
  private final PrintStream out = new PrintStream(new BufferedOutputStream(System.out), false, StandardCharsets.UTF_8);
  private final Map<String, Statistics<?>> computed = new HashMap<>();
  /** The sum of magnitudes, which bounds how far the order of additions can move a sum. */
  private final Map<String, Double> magnitudes = new HashMap<>();

  public static void main(String[] args) throws Exception {
    Read read = new Read();
    try (var file = new TsFileSequenceReader(args[0])) {
      if (file.getTableSchemaMap().isEmpty()) read.tree(file);
      for (TableSchema table : file.getTableSchemaMap().values()) read.table(new File(args[0]), table);
      read.checkStatistics(file);
      // The same forward scan over every header and page with which IoTDB recovers a file.
      long status = file.selfCheck(new Schema(), new ArrayList<>(), false);
      if (status != TsFileCheckStatus.COMPLETE_FILE) throw new AssertionError("The self-check gave " + status);
    }
    read.out.flush();
  }

  private void tree(TsFileSequenceReader file) throws Exception {
    var reader = new TsFileReader(file);
    for (IDeviceID device : file.getAllDevices()) {
      for (TimeseriesMetadata series : file.readDeviceMetadata(device).values()) {
        if (series.getTsDataType() == TSDataType.VECTOR) continue;
        String name = series.getMeasurementId();
        var paths = new ArrayList<>(List.of(new Path(device, name, false)));
        for (var rows = reader.query(QueryExpression.create(paths, null)); rows.hasNext(); ) {
          var row = rows.next();
          var field = row.getFields().get(0);
          if (field == null || field.getDataType() == null) continue;
          Object value =
              switch (series.getTsDataType()) {
                case DATE -> field.getIntV();
                case TEXT, STRING, BLOB -> field.getBinaryV();
                default -> field.getObjectValue(series.getTsDataType());
              };
          point(device.toString(), name, series.getTsDataType(), row.getTimestamp(), value);
        }
      }
    }
  }

  private void table(File file, TableSchema table) throws Exception {
    List<IMeasurementSchema> columns = table.getColumnSchemas();
    List<String> names = columns.stream().map(IMeasurementSchema::getMeasurementName).toList();
    try (var reader = new TsFileReaderBuilder().file(file).build();
        ResultSet rows = reader.query(table.getTableName(), names, Long.MIN_VALUE, Long.MAX_VALUE)) {
      while (rows.next()) {
        String device = table.getTableName();
        // The result's columns count from 1, and the time is the first.
        for (int at = 2; at < columns.size() + 2; at++) {
          TSDataType type = columns.get(at - 2).getType();
          if (table.getColumnTypes().get(at - 2) == ColumnCategory.TAG) {
            device += "." + (rows.isNull(at) ? null : rows.getString(at));
          } else if (!rows.isNull(at)) {
            point(device.replaceAll("(\\.null)+$", ""), names.get(at - 2), type, rows.getLong(1), cell(rows, at, type));
          }
        }
      }
    }
  }

  private static Object cell(ResultSet rows, int at, TSDataType type) {
    return switch (type) {
      case BOOLEAN -> rows.getBoolean(at);
      case INT32, DATE -> rows.getInt(at);
      case INT64, TIMESTAMP -> rows.getLong(at);
      case FLOAT -> rows.getFloat(at);
      case DOUBLE -> rows.getDouble(at);
      default -> new Binary(rows.getBinary(at));
    };
  }

  private void point(String device, String name, TSDataType type, long time, Object value) {
    String series = device + "\t" + name;
    Statistics<?> statistics = computed.computeIfAbsent(series, key -> Statistics.getStatsByType(type));
    String text = value.toString();
    if (value instanceof Boolean flag) {
      statistics.update(time, (boolean) flag);
      text = flag ? "1" : "0";
    } else if (value instanceof Binary binary) {
      statistics.update(time, binary);
      text = HexFormat.of().formatHex(binary.getValues());
    } else if (value instanceof Integer number) statistics.update(time, (int) number);
    else if (value instanceof Long number) statistics.update(time, (long) number);
    else if (value instanceof Float number) statistics.update(time, (float) number);
    else statistics.update(time, (double) value);
    if (value instanceof Number number) {
      magnitudes.merge(series, Math.abs(number.doubleValue()), Double::sum);
      if (value instanceof Float || value instanceof Double) text = "" + Double.doubleToLongBits(number.doubleValue());
    }
    out.println(series + "\t" + time + "\t" + text);
  }

  private void checkStatistics(TsFileSequenceReader file) throws Exception {
    for (var device : file.getAllTimeseriesMetadata(false).entrySet()) {
      for (TimeseriesMetadata series : device.getValue()) {
        Statistics<?> stored = series.getStatistics();
        if (stored.getType() == TSDataType.VECTOR || stored.getCount() == 0) continue;
        String key = device.getKey() + "\t" + series.getMeasurementId();
        Statistics<?> expected = computed.get(key);
        if (expected == null || !exactPart(stored).equals(exactPart(expected)) || !sumsAgree(key, stored, expected)) {
          throw new AssertionError(key + " has the statistics " + stored + ", not " + expected);
        }
      }
    }
  }

  private static boolean sumsAsDouble(Statistics<?> statistics) {
    return List.of("INT64", "TIMESTAMP", "FLOAT", "DOUBLE").contains(statistics.getType().name());
  }

  private boolean sumsAgree(String key, Statistics<?> stored, Statistics<?> expected) {
    if (!sumsAsDouble(stored)) return true;
    return Double.compare(stored.getSumDoubleValue(), expected.getSumDoubleValue()) == 0
        || Math.abs(stored.getSumDoubleValue() - expected.getSumDoubleValue()) <= magnitudes.get(key) * 1e-12;
  }

  private static List<Object> exactPart(Statistics<?> of) {
    TSDataType type = of.getType();
    List<Object> part = new ArrayList<>(Arrays.asList(of.getCount(), of.getStartTime(), of.getEndTime()));
    if (type == TSDataType.BLOB) return part;
    part.addAll(List.of(of.getFirstValue(), of.getLastValue()));
    if (type == TSDataType.BOOLEAN || type == TSDataType.INT32 || type == TSDataType.DATE) part.add(of.getSumLongValue());
    // Among NaNs, the library's least and greatest depend on which value came first.
    boolean ordered = !(sumsAsDouble(of) && Double.isNaN(of.getSumDoubleValue()));
    if (ordered && type != TSDataType.BOOLEAN && type != TSDataType.TEXT) {
      part.addAll(List.of(of.getMinValue(), of.getMaxValue()));
    }
    return part;
  }
}
