import java.lang.reflect.Array;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import org.apache.iotdb.commons.path.PartialPath;
import org.apache.iotdb.commons.queryengine.plan.planner.plan.node.PlanNodeId;
import org.apache.iotdb.commons.schema.table.column.TsTableColumnCategory;
import org.apache.iotdb.db.pipe.sink.payload.evolvable.request.*;
import org.apache.iotdb.db.queryengine.plan.planner.plan.node.write.*;
import org.apache.iotdb.service.rpc.thrift.TPipeTransferReq;
import org.apache.tsfile.enums.TSDataType;
import org.apache.tsfile.utils.Binary;
import org.apache.tsfile.utils.BitMap;
import org.apache.tsfile.write.schema.MeasurementSchema;

/** Prints requests with every kind of insert node, as IoTDB's own classes write them. */
public class Nodes {
  static final PlanNodeId ID = new PlanNodeId("7");
  static final TSDataType[] TYPES =
      Arrays.stream("STRING TEXT BOOLEAN INT32 INT64 FLOAT DOUBLE BLOB DATE TIMESTAMP".split(" "))
          .map(TSDataType::valueOf)
          .toArray(TSDataType[]::new);
  static final String[] NAMES = "a b c d e f g h i j".split(" ");
  static final Object[] VALUES = {
    text("s1"), text("größe"), true, -7, 9007199254740993L, 1.5f, 0.1, text("AB"), 20260102, 5L
  };
  static final Class<?>[] SLOTS = {
    Binary.class, Binary.class, boolean.class, int.class, long.class,
    float.class, double.class, Binary.class, int.class, long.class
  };
  static final MeasurementSchema[] SCHEMAS = new MeasurementSchema[NAMES.length];
  static final TsTableColumnCategory[] CATEGORIES = new TsTableColumnCategory[NAMES.length];
  static long time;

  static Binary text(String text) {
    return new Binary(text, StandardCharsets.UTF_8);
  }

  /** At an odd time only the first two columns have a value. */
  static InsertRowNode row(boolean isTable) throws Exception {
    Object[] values = VALUES.clone();
    if (time % 2 == 1) Arrays.fill(values, 2, values.length, null);
    return isTable
        ? new RelationalInsertRowNode(
            ID, new PartialPath("m", false), true, NAMES, TYPES, SCHEMAS, time++, values, false, CATEGORIES)
        : new InsertRowNode(
            ID, new PartialPath("root.nodes.d"), true, NAMES, TYPES, SCHEMAS, time++, values, false);
  }

  static InsertTabletNode tablet(boolean isTable) throws Exception {
    long[] times = new long[8];
    var nulls = new BitMap[NAMES.length];
    var columns = new Object[NAMES.length];
    for (int row = 0; row < times.length; row++) times[row] = time++;
    for (int column = 0; column < NAMES.length; column++) {
      columns[column] = Array.newInstance(SLOTS[column], times.length);
      if (column >= 2) nulls[column] = new BitMap(times.length);
      for (int row = 0; row < times.length; row++) {
        if (column >= 2 && times[row] % 2 == 1) nulls[column].mark(row);
        else Array.set(columns[column], row, VALUES[column]);
      }
    }
    return isTable
        ? new RelationalInsertTabletNode(
            ID, new PartialPath("m", false), true, NAMES, TYPES, SCHEMAS, times, nulls, columns, 8, CATEGORIES)
        : new InsertTabletNode(
            ID, new PartialPath("root.nodes.d"), true, NAMES, TYPES, SCHEMAS, times, nulls, columns, 8);
  }

  static List<InsertNode> nodes(boolean isTable) throws Exception {
    var rows = isTable ? new RelationalInsertRowsNode(ID) : new InsertRowsNode(ID);
    for (int at = 0; at < 2; at++) rows.addOneInsertRowNode(row(isTable), at);
    var nodes = new ArrayList<InsertNode>(List.of(rows, row(isTable), tablet(isTable)));
    if (isTable) return nodes;
    var tablets = new InsertMultiTabletsNode(ID);
    var ofDevice = new InsertRowsOfOneDeviceNode(ID);
    ofDevice.setTargetPath(new PartialPath("root.nodes.d"));
    for (int at = 0; at < 2; at++) tablets.addInsertTabletNode(tablet(false), at);
    ofDevice.setInsertRowNodeList(List.of(row(false), row(false)));
    ofDevice.setInsertRowNodeIndexList(List.of(0, 1));
    nodes.addAll(List.of(tablets, ofDevice));
    return nodes;
  }

  static void print(TPipeTransferReq request) {
    String body = Base64.getEncoder().encodeToString(request.getBody());
    System.out.println("request " + request.type + " " + body);
  }

  public static void main(String[] arguments) throws Exception {
    for (int at = 0; at < NAMES.length; at++) {
      SCHEMAS[at] = new MeasurementSchema(NAMES[at], TYPES[at]);
      CATEGORIES[at] = at == 0 ? TsTableColumnCategory.TAG : TsTableColumnCategory.FIELD;
    }
    for (String database : List.of("root.nodes", "nodes")) {
      boolean isTable = database.equals("nodes");
      time = 0;
      for (var node : nodes(isTable))
        print(PipeTransferTabletInsertNodeReqV2.toTPipeTransferReq(node, database));
      var batch = nodes(isTable).stream().map(InsertNode::serializeToByteBuffer).toList();
      var databases = batch.stream().map(node -> database).toList();
      print(PipeTransferTabletBatchReqV2.toTPipeTransferReq(batch, List.of(), databases, List.of()));
    }
    System.exit(0);
  }
}
