export { exportFile, tabletsToTsFile } from "./export.ts";
export { type FilePart, type FilePartRequest, readFilePart } from "./file-part.ts";
export { type RegionView, regionSource } from "./region-source.ts";
